//! End-to-end tests: the real binaries, on real sockets, terminals and repositories.

mod compose;
mod numbering;
mod scan;
