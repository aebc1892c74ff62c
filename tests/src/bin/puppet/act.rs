//! An actor's process.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};

use berth_tests::puppet::Order;

pub fn act(socket: &Path) -> io::Result<()> {
    // On the terminal that runs the tests, an interactive shell would stop as a background job.
    nix::unistd::setsid()?;
    let listener = UnixListener::bind(socket)?;
    println!("{}", std::process::id());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            std::thread::spawn(move || obey(connection));
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

fn obey(mut connection: UnixStream) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(&connection).read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    let mut child = match start(&order) {
        Ok(child) => child,
        Err(cause) => return writeln!(connection, "cannot run {:?}: {cause}", order.argv),
    };
    // The test may have stopped listening, and the child must still be reaped.
    let _ = writeln!(connection, "{}", child.id());
    let status = child.wait()?;
    writeln!(connection, "{}", status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

fn start(order: &Order) -> io::Result<Child> {
    let open = |path: &Path| {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .custom_flags(nix::libc::O_NOCTTY)
            .open(path)
    };
    let mut command = Command::new(&*order.argv[0]);
    command.args(order.argv[1..].iter().map(|argument| argument.as_os_str()));
    command.env_clear().envs(&order.environment).current_dir(&*order.cwd);
    // `login` makes a session of its own, which a group's leader may not.
    if order.argv.get(1).is_none_or(|role| role.as_os_str() != "login") {
        command.process_group(0);
    }
    command
        .stdin(open(&order.stdin)?)
        .stdout(open(&order.stdout)?)
        .stderr(open(&order.stderr)?)
        .spawn()
}
