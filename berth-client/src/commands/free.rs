use std::path::{Path, PathBuf};
use std::process::ExitCode;

use berth_disk::git::GitCheckout;
use berth_disk::paths::Paths;
use berth_proto::ops::{Free, FreeCommands, Freed, FreedCommand, FreedCommands, Operation};
use berth_proto::text::{count, list, size};
use berth_proto::{Port, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::term::render::parts::advice;
use crate::term::render::style::{BOLD, DIM, GOOD, PLAIN, paint};

/// Stop a port's server, a checkout's commands, or what was left behind (human-only)
///
/// Sends SIGTERM, watches for 3 seconds, and exits 0 only if all that was asked for has stopped.
/// A command that has closed its ports gets 15 seconds to end.
/// With only a port, it signals the processes that listen there. The other forms stop whole
/// commands, with their launchers, watchers and workers. It never signals another user's process,
/// a container, an agent, or your shell.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("target").required(true).args(["port", "checkout", "left_behind"]),
    group = clap::ArgGroup::new("whole").args(["tree", "checkout", "left_behind"]),
    after_help = "Example:
  berth free 3000
  berth free 3000 --tree
  berth free --checkout ../shop-fix
  berth free --left-behind --dry-run"
)]
pub struct Args {
    /// A number, HOST:PORT or a URL
    port: Option<Port>,

    /// Stop the whole command behind the port
    #[arg(long)]
    tree: bool,

    /// Stop every command of this checkout, which may have been deleted
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,

    /// Stop every command whose agent or checkout is gone
    #[arg(long)]
    left_behind: bool,

    /// List the processes that would be signalled, and signal none
    #[arg(long, requires = "whole")]
    dry_run: bool,

    /// Follow with SIGKILL, and spare neither a live agent's server nor unrelated holders
    /// (human-only)
    #[arg(long)]
    force: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(FreeCommands::default().tier())
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if let (Some(port), false) = (self.port, self.tree) {
            let freed = cx.daemon.call(&Free { port, force: self.force }).await?;
            return cx.out.result(&freed, listeners);
        }
        let request = FreeCommands {
            port: self.port,
            checkout: self.checkout.as_deref().map(|it| root_of(it, cx)).transpose()?,
            left_behind: self.left_behind,
            dry_run: self.dry_run,
            force: self.force,
        };
        let freed = cx.daemon.call(&request).await?;
        cx.out.result(&freed, |freed| commands(freed, &cx.paths))?;
        Ok(if freed.dry_run || freed.remaining.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

/// The root of the checkout around a directory. One that is gone stands for itself, because the
/// checkout around it would be another one.
fn root_of(directory: &Path, cx: &Context) -> Result<String> {
    let path =
        if directory.is_absolute() { directory.into() } else { cx.directory()?.join(directory) };
    let root = match path.canonicalize() {
        Ok(real) => GitCheckout::around(&real).map_or(real, |git| git.root),
        Err(_) => {
            let real = |above: &Path| {
                Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?))
            };
            path.ancestors().find_map(real).unwrap_or_else(|| path.clone())
        }
    };
    Ok(root.components().collect::<PathBuf>().to_string_lossy().into())
}

fn listeners(freed: &Freed) -> String {
    let sent = freed
        .signalled
        .iter()
        .map(|it| format!("Sent {} to {} (pid {}).\n", it.signal, paint(PLAIN, &it.name), it.pid));
    let already = if freed.signalled.is_empty() { "already " } else { "" };
    let outcome = paint(GOOD, format!("{} is {already}free.", freed.port));
    format!("{}{outcome}\n", sent.collect::<String>())
}

fn commands(freed: &FreedCommands, paths: &Paths) -> String {
    let mut text = String::new();
    for command in &freed.commands {
        let holder = &command.holder;
        let by = holder.owner().map(|owner| format!(" of {owner}")).unwrap_or_default();
        let place = holder.cwd.as_ref().map(|cwd| format!(" in {}", paths.abbreviate(cwd)));
        let server = format!(
            "{}{by}{}",
            holder.holder.as_deref().unwrap_or_default(),
            place.unwrap_or_default()
        );
        let ports = if command.ports.is_empty() { "no port".into() } else { list(&command.ports) };
        text += &format!("{}  {}\n", paint(BOLD, ports), paint(PLAIN, server));
        for process in &command.signalled {
            let verb = if freed.dry_run { "Would send" } else { "Sent" };
            let line =
                format!("{verb} {} to {} (pid {}).", process.signal, process.name, process.pid);
            text += &format!("  {}\n", paint(DIM, line));
        }
    }
    let is_stopped = |it: &&FreedCommand| {
        freed.remaining.iter().all(|left| {
            left.ports.iter().all(|port| !it.ports.contains(port))
                && it.signalled.iter().all(|process| !left.pids.contains(&process.pid))
        })
    };
    let stopped: Vec<_> = freed.commands.iter().filter(is_stopped).collect();
    let memory = size(stopped.iter().map(|it| it.memory_bytes).sum());
    text += &match (count(stopped.len(), "command"), freed.dry_run) {
        _ if freed.commands.is_empty() && freed.remaining.is_empty() => {
            "There is nothing to stop.\n".into()
        }
        _ if stopped.is_empty() => String::new(),
        (number, true) => format!("Would stop {number}, using {memory}.\n"),
        (number, false) => {
            format!("{}\n", paint(GOOD, format!("Stopped {number}, which used {memory}.")))
        }
    };
    for left in &freed.remaining {
        let subject =
            if left.ports.is_empty() { String::new() } else { format!("{}: ", list(&left.ports)) };
        text += &advice(&subject, &left.advisory);
    }
    text.extend(freed.stopped_stack.iter().map(|it| advice("Its stack is not running. ", it)));
    text
}
