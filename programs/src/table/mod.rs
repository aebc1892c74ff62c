//! The rows. Where several are about one command, the first wins.
//!
//! End a row with `.read()` once its facts come from the tool's own help or source, and with
//! `.run()` once `tests/e2e/run/real.rs` starts the real program. Without either it is unchecked.

mod helpers;
mod javascript;
mod python;
mod services;
mod web;

use crate::Tool;

/// The scripts of a package that start its app, best first.
pub const START_SCRIPTS: [&str; 5] = ["dev", "start:dev", "develop", "serve", "start"];

/// The `PORT` of a Procfile's first line, unless its runner is given another.
pub const PROCFILE_BASE: u16 = 5000;
/// What a Procfile's runner adds to `PORT` for each further line.
pub const PROCFILE_STEP: u16 = 100;

/// What runtimes and operating systems say when a port is taken, in lower case.
const COMMON_BIND_MESSAGES: [&str; 6] = [
    "addrinuse",
    "already in use",
    "address in use",
    "is in use",
    "is already being used",
    "is already taken",
];

/// Servers come before the helpers, so that `php -S` is not taken for the interpreter.
static GROUPS: [&[Tool]; 5] =
    [javascript::ROWS, python::ROWS, web::ROWS, services::ROWS, helpers::ROWS];

pub fn all() -> impl Iterator<Item = &'static Tool> {
    GROUPS.iter().copied().flatten()
}

/// Returns every phrase, in lower case, with which some program says that its port is taken.
pub fn bind_messages() -> impl Iterator<Item = &'static str> {
    COMMON_BIND_MESSAGES.into_iter().chain(all().flat_map(|tool| tool.bind_messages).copied())
}
