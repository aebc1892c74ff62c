//! The `berth` program.

fn main() -> std::process::ExitCode {
    berth_client::main()
}
