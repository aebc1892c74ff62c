use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::git::GitCheckout;
use berth_proto::ops::{CHECKOUT, Ls, Routes, SessionStart, Started};
use berth_proto::records::Variables;
use nix::fcntl::OFlag;

use super::{Access, Command};
use crate::agents::hooks::input::Input;
use crate::agents::hooks::{self, briefing};
use crate::context::Context;
use crate::daemon::reach;
use crate::launch::compose::shims;
use crate::launch::preloads;
use crate::term::output;
use crate::term::shell;

/// This deadline keeps the hook under 2 s, and still leaves enough time to start a daemon.
const DEADLINE: Duration = Duration::from_millis(1800);

/// Session-start hook: tell an agent this checkout's ports, and export them
///
/// Reads the hook's JSON on stdin, and always exits 0.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo '{}' | berth context")]
pub struct Args {}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Hook
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(text) = start_session(cx).await {
            hooks::add_context("SessionStart", &text)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn start_session(cx: &Context) -> Option<String> {
    let started = Instant::now();
    let time_left = || DEADLINE.saturating_sub(started.elapsed());
    let input = Input::read();
    let daemon = input.daemon(cx);
    let start = SessionStart { session_id: input.session_id.clone() };
    let (Started { exported, busy }, warnings) =
        hooks::within(time_left(), daemon.call_with_warnings(&start)).await?;
    if let Err(error) = export(exported.variables.clone(), cx) {
        output::warn(&error.message);
    }

    let Some(checkout) = &exported.checkout else {
        // Nothing is said outside git or at the root of a bare repository, where no server is run.
        let directory = input.directory(cx)?;
        let is_checkout =
            || GitCheckout::around(directory).is_some_and(|it| it.is_linked() || !it.is_bare());
        if reach::avoiding(reach::foreign_mounts(None), is_checkout) == Some(false) {
            return None;
        }
        let trouble = warnings.last().map(|warning| briefing::trouble(warning));
        return Some(trouble.unwrap_or(briefing::UNREGISTERED.into()));
    };
    let here = Ls { here: true, ..Ls::default() };
    let held =
        if busy { hooks::within(time_left(), daemon.call_in_full(&here)).await } else { None };
    let routes = match preloads::are_wanted(&exported.variables) {
        true => hooks::within(time_left(), daemon.call(&Routes::default())).await,
        false => None,
    };
    let routing = routes.into_iter().flatten().find(|project| project.here);
    Some(briefing::session(&exported, checkout, routing.as_ref(), held.unwrap_or_default()))
}

/// Appends the variables to `CLAUDE_ENV_FILE`, which Claude Code runs before each of the session's
/// shell commands.
fn export(variables: Variables, cx: &Context) -> Result<()> {
    let Some(path) = std::env::var_os("CLAUDE_ENV_FILE").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let preloads = preloads::install_for(&cx.paths, &variables);
    // An agent changes checkout without telling anyone, even within one command, and the shims
    // follow it there.
    let shims = variables.contains_key(CHECKOUT).then(|| shims::install(&cx.paths)).flatten();
    let (variables, inherited) = (shell::with_manifest(variables), shell::inherited_exports());
    let manifest = (!inherited.is_empty()).then_some(shell::EXPORTS);
    let names = inherited.iter().map(String::as_str).chain(manifest);
    let script = shell::unsets(names.filter(|name| !variables.contains_key(*name)))
        + &shell::exports(&variables)
        + &preloads.as_ref().map(preloads::script).unwrap_or_default()
        + &shims.as_deref().map(shims::export).unwrap_or_default();
    if script.is_empty() {
        return Ok(());
    }
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600).custom_flags(OFlag::O_NONBLOCK.bits());
    let append = |mut file: std::fs::File| {
        // Another hook may have left the file's last line without a newline.
        let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
        file.write_all(format!("{gap}{script}").as_bytes())
    };
    options.open(path).and_then(append).cannot("write to CLAUDE_ENV_FILE")
}
