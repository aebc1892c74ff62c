//! End-to-end tests: the real binaries, on real sockets, terminals and repositories.

mod numbering;
