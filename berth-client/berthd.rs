//! `berthd`, as a second program of this package, so that one `cargo install` builds both.

fn main() -> std::process::ExitCode {
    berthd::main()
}
