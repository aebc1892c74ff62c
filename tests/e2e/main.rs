//! End-to-end tests: the real binaries, on real sockets, terminals and repositories.

mod actors;
mod agents;
mod api;
mod attribution;
mod compose;
mod containers;
mod daemon;
mod dashboard;
#[cfg(target_os = "linux")]
mod data;
mod doctor;
mod editors;
mod events;
mod faults;
mod free;
mod isolation;
mod keeping;
mod launch_json;
mod leases;
mod lifecycle;
mod manual;
mod mcp;
mod names;
mod numbering;
mod openapi;
mod owners;
mod packages;
mod policy;
mod rail;
mod run;
mod scan;
mod service;
mod shells;
mod states;
mod vite;
mod wait;
