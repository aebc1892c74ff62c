use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ExitCode, Stdio};
use std::time::{Duration, Instant};

use berth_proto::Result;
use berth_proto::ops::{CHECKOUT, Exports, ProjectList};
use berth_proto::rail::Tier;
use berth_proto::records::Variables;
use berth_proto::text::printable;

use super::{Access, Command};
use crate::agents::hooks::preparing;
use crate::context::Context;
use crate::daemon::links;
use crate::env::shell_init::transition::Changes;
use crate::env::shell_init::{Shell, stamp};
use crate::env::{data, environment, exposure};
use crate::term::output;

/// The longest that a prompt waits for the daemon, which may have to start.
const PATIENCE: Duration = Duration::from_secs(2);
const CATCH_UP_WITHIN: Duration = Duration::from_mins(5);
const NO_ANSWER: &str = "berth: the daemon did not answer, so no ports are set; see `berth doctor`";

/// Print the code that lets a shell do without `berth run`
#[derive(clap::Args)]
#[command(after_help = "Example:
  eval \"$(berth shell-init bash)\"    in ~/.bashrc
  eval \"$(berth shell-init zsh)\"     in ~/.zshrc
  berth shell-init fish | source     in ~/.config/fish/config.fish")]
pub struct Args {
    /// The shell that will read it
    shell: Shell,

    /// Print what the hook runs after a change of checkout
    #[arg(long, hide = true)]
    transition: bool,

    /// Print what the hook runs when it starts in a shell
    #[arg(long, hide = true, conflicts_with = "transition")]
    first_transition: bool,

    /// Wait for a slow daemon, and then have the shells ask it again
    #[arg(long, hide = true)]
    catch_up: bool,
}

impl Args {
    /// None if the hook itself is wanted, and not a transition.
    fn changes(&self) -> Option<Changes> {
        let first = self.first_transition.then_some(Changes::Keep);
        first.or(self.transition.then_some(Changes::Discard))
    }
}

impl Command for Args {
    fn access(&self) -> Access {
        match self.changes() {
            Some(_) => Access::Request(Tier::Open),
            None => Access::Local(Tier::Open),
        }
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if self.catch_up {
            return catch_up(cx).await.map(|()| ExitCode::SUCCESS);
        }
        let code = match self.changes() {
            Some(changes) => transition(self.shell, changes, cx).await,
            None => {
                links::renew(&cx.paths);
                self.shell.hook(&cx.paths)
            }
        };
        output::raw(code)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The code for a change of checkout. It removes the last checkout's variables even if the daemon
/// does not answer.
async fn transition(shell: Shell, changes: Changes, cx: &Context) -> String {
    let stamped = stamp::follow_policy(&cx.paths).map(|stamp| shell.stamped(&stamp));
    let answer = tokio::time::timeout(PATIENCE, ask(cx)).await;
    let has_ports = matches!(&answer, Ok(Ok((variables, _))) if variables.contains_key(CHECKOUT));
    let directory = cx.directory().ok().filter(|_| has_ports);
    let preparing = async { preparing::prepare(directory?).await.ok() };
    let prepared =
        tokio::time::timeout(PATIENCE, preparing).await.ok().flatten().unwrap_or_default();
    let warning = answer.is_err().then(|| shell.warning(NO_ANSWER));
    if warning.is_some() {
        let _ = start_catching_up();
    }
    let (wanted, plain) = answer.ok().and_then(Result::ok).unzip();
    let (mut wanted, daemon) = (wanted.unwrap_or_default(), cx.daemon.clone().quiet());
    // A new worktree has only just got its env files. The hook runs once for the whole checkout,
    // so only those at its root count.
    let exporting = data::export_to_shell(&daemon, Path::new("/"), &mut wanted);
    let _ = tokio::time::timeout(PATIENCE, exporting).await;
    let steps = environment::steps(cx, warning.is_none().then_some(&wanted), changes);
    let said = prepared.lines().map(|line| shell.warning(&printable(&line)));
    let lines = steps.iter().map(|step| shell.line(step)).chain([shell.functions(&wanted)]);
    lines
        .chain(plain.map(|plain| shell.plain_directories(&plain)))
        .chain(stamped)
        .chain(said)
        .chain(warning)
        .collect()
}

/// A shell that asked again at each prompt would be slow for as long as the daemon is.
fn start_catching_up() -> std::io::Result<Child> {
    let mut helper = std::process::Command::new(std::env::current_exe()?);
    helper.args(["shell-init", "bash", "--catch-up"]).process_group(0);
    helper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

async fn catch_up(cx: &Context) -> Result<()> {
    let (daemon, began) = (cx.daemon.clone().without_starting(), Instant::now());
    while began.elapsed() < CATCH_UP_WITHIN && cx.paths.state.exists() {
        if daemon.call(&Exports {}).await.is_ok() {
            return stamp::renew(&cx.paths).map(drop);
        }
        tokio::time::sleep(PATIENCE / 4).await;
    }
    Ok(())
}

/// The variables for this directory, and the real paths of the projects that are not in git.
async fn ask(cx: &Context) -> Result<(Variables, Vec<String>)> {
    let daemon = cx.daemon.clone().quiet();
    let mut exported = daemon.call(&Exports {}).await?;
    exposure::withhold_port(&mut exported);
    let projects = daemon.call(&ProjectList {}).await?.into_iter().filter(|it| it.exists);
    let is_in_git = |path: &str| {
        cx.without_hanging(|| berth_disk::files::metadata(&Path::new(path).join(".git")).is_ok())
    };
    let plain = projects.filter_map(|it| it.path).filter(|it| is_in_git(it) != Some(true));
    Ok((exported.variables, plain.collect()))
}
