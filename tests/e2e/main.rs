//! End-to-end tests: the real binaries, on real sockets, terminals and repositories.

mod actors;
mod attribution;
mod claude_code;
mod compose;
mod containers;
mod daemon;
mod doctor;
mod faults;
mod free;
mod hooks;
mod hooks_settings;
mod leases;
mod manual;
mod mcp;
mod numbering;
mod plugin;
mod policy;
mod rail;
mod scan;
mod service;
mod states;
