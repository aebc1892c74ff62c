//! Other people's applications, each run unedited in three checkouts at once.
//!
//! `cargo run --example proof` runs them all, and `cargo run --example proof rails` runs one.
//! It needs root on Debian. docs/dev/proof.md says what is checked.

#[cfg(target_os = "linux")]
mod applications;
#[cfg(target_os = "linux")]
mod install;
#[cfg(target_os = "linux")]
mod series;
#[cfg(target_os = "linux")]
mod trial;

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    series::run()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("the proof installs Debian's packages, and so runs on Linux only");
    ExitCode::FAILURE
}
