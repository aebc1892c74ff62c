//! What berth knows of other programs: servers and their launchers, coding agents, shared hosts and
//! browsers.
//!
//! Everything here is data or a pure function. To add a tool, add a row in `table/`.

pub mod agents;
pub mod arguments;
pub mod browsers;
mod call;
pub mod hosts;
pub mod kinds;
mod part;
mod process;
mod row;
mod server;
mod table;
#[cfg(test)]
mod tests;
mod tool;

pub use crate::arguments::Names;
pub use crate::call::{Call, Inner, find, is_assignment, named, program, program_under, resolve};
pub use crate::part::{Part, part};
pub use crate::process::{PortChange, port_change, process_name};
pub use crate::server::{
    Argument, Config, Given, Second, Server, Variable, fill, host_in, port_in,
};
pub use crate::table::{PROCFILE_BASE, PROCFILE_STEP, START_SCRIPTS, all, bind_messages};
pub use crate::tool::{
    Client, Environment, Evidence, Interpreter, Kind, Runtime, Tasks, Tool, Verbs, Wrapper,
};
