//! Isolation: which port a bind gets, and which checkout a connection reaches.
//!
//! A *number* is a port as a repository writes it, such as 3000. A *move* gives a number a real
//! port in one checkout. A move is *served* while that checkout's server listens there.

mod binds;
mod board;
pub mod callers;
pub mod connections;
mod dials;
mod focus;
mod learning;
mod locating;
mod moves;
pub mod plan;
mod planning;
#[cfg(test)]
mod properties;
mod proposal;
mod sections;
mod table;
mod unmoved;
mod views;
mod whereabouts;

pub use self::binds::Binder;
pub use self::board::{Board, News};
pub use self::learning::NewUsualPort;
pub use self::moves::Served;
pub use self::sections::Sections;
