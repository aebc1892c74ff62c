//! The `berthd` program.

fn main() -> std::process::ExitCode {
    berthd::main()
}
