//! Looking at the machine: sockets, processes, checkouts and containers. Nothing here decides.

mod binding;
pub mod callers;
pub mod checkouts;
pub mod clients;
pub mod containers;
pub mod copies;
pub mod databases;
pub mod lineage;
#[cfg(target_os = "linux")]
mod linux;
mod listeners;
pub mod looks;
#[cfg(any(target_os = "macos", test))]
mod macos;
pub mod platform;
pub mod scanner;
pub mod snapshot;
pub mod sockets;

/// The system that this daemon runs on.
#[cfg(target_os = "linux")]
pub type Host = linux::Linux;
#[cfg(target_os = "macos")]
pub type Host = macos::MacOs;
