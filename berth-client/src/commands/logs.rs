use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use berth_disk::files::open_regular;
use berth_proto::error::Cannot;
use berth_proto::ops::{Commands, Locate, WhichCommands};
use berth_proto::rail::Tier;
use berth_proto::records::{CommandRecord, PortRecord};
use berth_proto::text::printable;
use berth_proto::{Error, Name, Port, Result};
use serde::Serialize;

use super::{Access, Command};
use crate::context::Context;
use crate::daemon::sandbox;
use crate::run::log;
use crate::term::output::{self, Stdout};

const POLL: Duration = Duration::from_millis(100);
const DETACH: &str = "`berth run --detach -- COMMAND` starts a command with a log.";

/// Print the output of this checkout's detached commands
///
/// A log stays for a week after its command has ended, or until that command is started again.
/// With a port or a role, this also finds the output of any server that writes it to a file.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  berth logs\n  berth logs 3000 --lines 20\n  berth logs --role api --follow"
)]
pub struct Args {
    /// Only the server on this port: a number, HOST:PORT or a URL
    #[arg(group = "target")]
    port: Option<Port>,

    /// Only this role's server
    #[arg(long, group = "target")]
    role: Option<Name>,

    /// Print this many of the last lines of each log
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    lines: usize,

    /// Go on printing new lines, until interrupted
    #[arg(long, short, conflicts_with = "json")]
    follow: bool,

    /// Copy stdin to this log, for `run --detach`
    #[arg(long, hide = true, value_name = "FILE")]
    keep: Option<PathBuf>,
}

#[derive(Serialize)]
struct Log {
    name: String,
    path: PathBuf,
    running: bool,
    lines: Vec<String>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(log) = &self.keep {
            // Whatever ends the caller's process group must not end the keeper.
            let _ = nix::unistd::setsid();
            log::keep(std::io::stdin().lock(), log);
            return Ok(ExitCode::SUCCESS);
        }
        let (mut logs, mut files) = (self.choose(cx).await?, Vec::new());
        for Log { path, lines, .. } in &mut logs {
            let action = format!("read {}", cx.paths.abbreviate(&path));
            let mut file = open_regular(path).cannot(&action)?;
            *lines = log::last_lines(&mut file, path, self.lines).cannot(&action)?;
            files.push((file, Vec::new()));
        }
        let has_several = logs.len() > 1;
        let sections = logs.iter().map(|it| section(it, &it.lines, has_several));
        cx.out.result(&serde_json::json!({ "logs": logs }), |_| sections.collect())?;
        match self.follow {
            true => follow(&logs, files).await,
            false => Ok(ExitCode::SUCCESS),
        }
    }
}

impl Args {
    async fn choose(&self, cx: &Context) -> Result<Vec<Log>> {
        let commands = cx.daemon.call(&Commands { which: WhichCommands::Here }).await?;
        let located = cx.daemon.call(&Locate { port: self.port, role: self.role.clone() }).await;
        if self.port.is_none() && self.role.is_none() {
            let own = located.ok().map(|it| it.server).filter(|it| it.ours);
            let is_detached = |it: &PortRecord| serving(&commands, it.port).is_some();
            let other = own.filter(|it| !is_detached(it)).and_then(|it| of_server(&it));
            let logs = Vec::from_iter(commands.iter().filter_map(of_command).chain(other));
            let none = Error::not_found("no command of this checkout has a log").hint(DETACH);
            return Some(logs).filter(|it| !it.is_empty()).ok_or(none);
        }
        let located = located?;
        let (server, port) = (&located.server, located.server.port);
        if let Some(holder) = server.live.as_ref().filter(|_| !server.switchboard) {
            let found = serving(&commands, port).or_else(|| of_server(server));
            return found.map(|log| vec![log]).ok_or_else(|| match &holder.container {
                Some(name) => Error::not_found(format!("{port} is the container {name}'s"))
                    .hint(format!("Its engine has the output: docker logs {name}")),
                None => {
                    Error::not_found(format!("{} writes to no file", holder.process())).hint(DETACH)
                }
            });
        }
        // Nothing serves the port, so these are the commands that were to, or still may.
        let role = located.role.as_ref().or(server.role.as_ref());
        let meant = commands.iter().filter(|it| {
            it.ports.is_empty() && role.is_none_or(|role| it.role.as_ref() == Some(role))
        });
        let none = Error::not_found(format!("nothing listens on {port}, and no log is for it"));
        let logs = Vec::from_iter(meant.filter_map(of_command));
        Some(logs)
            .filter(|it| !it.is_empty())
            .ok_or(none.hint("`berth logs` prints all that this checkout has."))
    }
}

fn serving(commands: &[CommandRecord], port: Port) -> Option<Log> {
    commands.iter().filter(|it| it.ports.contains(&port)).find_map(of_command)
}

fn of_command(command: &CommandRecord) -> Option<Log> {
    let path = command.log.as_ref().map(PathBuf::from).filter(|it| it.is_file())?;
    Some(Log {
        name: command.name.clone(),
        path,
        running: command.pid.is_some(),
        lines: Vec::new(),
    })
}

/// The regular file that a server's stdout goes to, or else its stderr.
fn of_server(server: &PortRecord) -> Option<Log> {
    // The daemon's pids mean other processes inside such a sandbox.
    let holder = server.live.as_ref().filter(|_| !sandbox::ends_with_command())?;
    let pid = holder.pid?;
    let path = [1, 2].into_iter().filter_map(|fd| open_file(pid, fd)).find(|it| it.is_file())?;
    Some(Log { name: holder.process(), path, running: true, lines: Vec::new() })
}

fn open_file(pid: u32, fd: u8) -> Option<PathBuf> {
    if cfg!(target_os = "linux") {
        return std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok();
    }
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    let said = lsof.args(["-a", "-Fn", &format!("-p{pid}"), &format!("-d{fd}")]).output().ok()?;
    String::from_utf8_lossy(&said.stdout)
        .lines()
        .find_map(|it| it.strip_prefix('n'))
        .map(Into::into)
}

fn section(log: &Log, lines: &[String], has_heading: bool) -> String {
    let state = if log.running { "" } else { " (ended)" };
    let heading = has_heading.then(|| format!("==> {}{state} <==\n", printable(&log.name)));
    heading.into_iter().chain(lines.iter().map(|line| format!("{line}\n"))).collect()
}

/// Each file comes with the start of a line that has not ended yet.
async fn follow(logs: &[Log], mut files: Vec<(File, Vec<u8>)>) -> Result<ExitCode> {
    let mut last = logs.len() - 1;
    loop {
        tokio::time::sleep(POLL).await;
        for (index, (log, (file, bytes))) in logs.iter().zip(&mut files).enumerate() {
            // A full log, or an earlier start's, is read to its end before the next is opened.
            let next = (!log::is_at(file, &log.path)).then(|| open_regular(&log.path).ok());
            file.read_to_end(bytes).cannot("read the log")?;
            if let Some(next) = next.flatten() {
                *file = next;
            }
            let Some(end) = bytes.iter().rposition(|byte| *byte == b'\n') else { continue };
            let whole = Vec::from_iter(bytes.drain(..=end));
            let lines = Vec::from_iter(String::from_utf8_lossy(&whole).lines().map(log::as_text));
            let is_other = std::mem::replace(&mut last, index) != index;
            if output::raw(section(log, &lines, is_other))? == Stdout::Closed {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
