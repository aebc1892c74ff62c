//! End-to-end tests: the real binaries, on real sockets, terminals and repositories.

mod actors;
mod attribution;
mod compose;
mod containers;
mod daemon;
mod faults;
mod free;
mod hooks_settings;
mod leases;
mod numbering;
mod policy;
mod rail;
mod scan;
mod service;
mod states;
