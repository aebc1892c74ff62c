//! macOS: `sysctl` and libproc.
//!
//! Only `host` and `kernel` call the system. The rest reads what they fetch, and is tested on
//! every system.

mod arguments;
mod facts;
#[cfg(target_os = "macos")]
mod host;
#[cfg(target_os = "macos")]
mod kernel;
mod sockets;

#[cfg(target_os = "macos")]
pub use self::host::MacOs;
