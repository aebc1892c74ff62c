//! The movers: code that runs inside other programs, and changes the port that they bind or dial.
//!
//! A mover decides nothing. It looks the number up in the [`table`] that the daemon publishes, and
//! asks the daemon where the table says to.
//!
//! The build script compiles this crate twice more, with `as_library` set, into the library and
//! the filter for Linux. That code may run after a `fork`, on any thread and in a signal handler.
//! So it allocates nothing, takes no lock, and makes its own system calls, which leaves `errno`
//! alone.

#![cfg_attr(as_library, no_std)]
#![cfg_attr(as_filter, no_main)]
#![cfg_attr(as_filter, allow(dead_code, reason = "the daemon and the client use the rest"))]

pub mod elf;
#[cfg(not(as_library))]
pub mod files;
#[cfg(as_library)]
mod linux;
pub mod table;
pub mod treatment;

/// Names the root of the checkout in which `berth run` or a hook prepared this environment.
pub const ORIGIN: &str = "BERTH_ORIGIN";
/// Set by `berth run`: the run's id, its pid, and the device and inode of its stderr.
pub const RUN: &str = "BERTH_RUN";
/// Set to `off` to leave a command alone, or to `preloads` for the movers that macOS has.
pub const CHOICE: &str = "BERTH_MOVER";
/// The program, beside the library, that puts the filter on another. Its supervisors have this
/// name too.
pub const FILTER: &str = "berth-filter";
/// Its option that comes before a program's path and all of that program's arguments.
pub const FILTER_FOR: &core::ffi::CStr = c"--for";
/// Its option that makes it exit with 0 if the system allows the filter, and start nothing.
pub const FILTER_TRY: &core::ffi::CStr = c"--try";

/// Set to `shared` to leave a command on the machine's own databases.
pub const DATA: &str = "BERTH_DATA";

/// The script, beside the movers, that starts the daemon.
pub const STARTER: &str = "start-daemon";
/// How the starter exits once berth is uninstalled.
pub const UNINSTALLED: u8 = 127;
/// How the starter exits where no daemon may be started, as in an agent's sandbox.
pub const FORBIDDEN: u8 = 77;

/// The room in the library for each path that is written into it when it is installed.
const PATH_ROOM: usize = 256;
const STATE_MARK: &str = "@STATE@";
const MOVERS_MARK: &str = "@MOVERS@";
