//! Getting a checkout's variables, movers and shims into an agent's shell.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use berth_disk::git::GitCheckout;
use berth_disk::paths::Paths;
use berth_programs::agents::profile;
use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::ops::{CHECKOUT, Exported, Exports};
use berth_proto::records::Variables;
use berth_proto::text::shell_word;
use nix::fcntl::OFlag;

use super::call::{Call, within};
use super::preparing;
use crate::compose::shims;
use crate::context::Context;
use crate::daemon::Daemon;
use crate::env::{data, environment, exposure, movers};
use crate::term::shell;

/// How long each of an agent's commands may be held up by a daemon that does not answer.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long the first command in a new worktree may wait for its files.
const PREPARING_PATIENCE: Duration = Duration::from_secs(5);

/// A variable, with its new value or none to remove it.
pub type Change = (String, Option<String>);

/// Installs what the checkout's commands will load, which could not be done from inside a sandbox.
/// If the agent runs a script before each command, this adds the variables to that.
pub fn prepare(call: &Call, exported: &Exported) -> Result<()> {
    let (paths, variables) = (&call.cx.paths, &exported.variables);
    let movers = movers::install_for(paths, variables);
    // An agent changes checkout without telling anyone, even within one command, and the shims
    // follow it there.
    let shims = variables.contains_key(CHECKOUT).then(|| shims::install(paths)).flatten();
    let profile::Variables::Script(name) = call.event.sender.variables else { return Ok(()) };
    let Some(path) = std::env::var_os(name).filter(|path| !path.is_empty()) else { return Ok(()) };

    let root = exported.checkout.as_ref().map_or("", |checkout| &checkout.worktree);
    let script = script(own_changes(variables))
        + &movers.as_ref().map(movers::script).unwrap_or_default()
        + &shims.as_deref().map(shims::export).unwrap_or_default()
        + &following(paths, root);
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600).custom_flags(OFlag::O_NONBLOCK.bits());
    let append = |mut file: File| {
        // Another hook may have left the file's last line without a newline.
        let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
        file.write_all(format!("{gap}{script}").as_bytes())
    };
    options.open(path).and_then(append).cannot(format_args!("write to {name}"))
}

/// The line that runs [`follow`] before each command. It leaves `PATH` alone, which that reads.
fn following(paths: &Paths, root: &str) -> String {
    let native = shell_word(&paths.link("berth").to_string_lossy()).into_owned();
    let arguments = format!("context --follow {} 2>/dev/null", shell_word(root));
    format!("eval \"$({native} {arguments} || berth {arguments})\"\n")
}

/// What must change in this process's environment for a command in `directory`. The variables that
/// it has are those of the checkout at `origin`.
pub async fn follow(
    cx: &Context,
    daemon: &Daemon,
    directory: &Path,
    origin: &Path,
) -> BTreeMap<String, Option<String>> {
    let mut variables = match within(PATIENCE, daemon.call(&Exports {})).await {
        Some(mut exported) if exported.checkout.is_some() => {
            within(PREPARING_PATIENCE, preparing::prepare(directory)).await;
            exposure::withhold_port(&mut exported);
            exported.variables
        }
        // No ports are better than another checkout's.
        answer if is_other_checkout(directory, origin) => {
            answer.map(|it| it.variables).unwrap_or_default()
        }
        _ => return BTreeMap::new(),
    };
    // These may hold a password, so they are given to each command and never written to a script.
    let _ =
        tokio::time::timeout(PATIENCE, data::export_to_shell(daemon, directory, &mut variables))
            .await;
    environment::changes(cx, &variables)
}

/// A submodule is part of the checkout around it, but a worktree that lies inside it is not.
fn is_other_checkout(directory: &Path, origin: &Path) -> bool {
    GitCheckout::around(directory)
        .is_some_and(|it| it.root != origin && (it.is_linked() || !it.root.starts_with(origin)))
}

/// Sets `variables`, and removes those that berth exported for another checkout.
fn own_changes(variables: &Variables) -> Vec<Change> {
    let (variables, mut stale) =
        (shell::with_manifest(variables.clone()), shell::inherited_exports());
    if !stale.is_empty() {
        stale.push(shell::EXPORTS.into());
    }
    stale.retain(|name| !variables.contains_key(name));
    let set = variables.into_iter().map(|(name, value)| (name, Some(value)));
    stale.into_iter().map(|name| (name, None)).chain(set).collect()
}

pub fn script(changes: impl IntoIterator<Item = Change>) -> String {
    let line = |(name, value): Change| match value {
        Some(value) => shell::exports(&[(name, value)].into()),
        None => shell::unsets([name.as_str()]),
    };
    changes.into_iter().map(line).collect()
}
