//! The processes that tests need: actors, servers and a bare HTTP client.

mod act;
mod dial;
mod serve;
mod web;

use std::ffi::OsString;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use clap::Parser;

#[derive(Parser)]
enum Role {
    /// Start a command and exit, which leaves it with no parent of the test's
    Detach(Program),
    /// Become a command whose controlling terminal is stdin
    Login(Program),
    /// Run a command as a child, and exit as it does
    Wrap(Program),
    /// Start commands as a socket orders, until stdin closes
    Act { socket: PathBuf },
    /// Listen on a port
    Serve(serve::Options),
    /// Connect to a port, and print the first line from the server or how the connection failed
    Dial(dial::Options),
    /// Serve HTTP, or talk to a server
    #[command(subcommand)]
    Web(web::Role),
    /// Send one request to a Unix socket, and print the response as it comes
    Request { socket: PathBuf, request: String, body: String },
}

#[derive(clap::Args)]
struct Program {
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    argv: Vec<OsString>,
}

impl Program {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.argv[0]);
        command.args(&self.argv[1..]);
        command
    }
}

fn main() -> io::Result<()> {
    match Role::parse() {
        Role::Detach(program) => program.command().spawn().map(drop),
        Role::Login(program) => {
            nix::unistd::setsid()?;
            rustix::process::ioctl_tiocsctty(io::stdin())?;
            Err(program.command().exec())
        }
        Role::Wrap(program) => std::process::exit(program.command().status()?.code().unwrap_or(1)),
        Role::Act { socket } => act::act(&socket),
        Role::Serve(options) => serve::serve(&options),
        Role::Web(role) => web::play(&role),
        Role::Dial(options) => dial::dial(&options),
        Role::Request { socket, request, body } => {
            let mut stream = UnixStream::connect(socket)?;
            berth_tests::http::send(&mut stream, &request, body.as_bytes())?;
            io::copy(&mut stream, &mut io::stdout()).map(drop)
        }
    }
}
