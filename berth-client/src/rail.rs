//! The client's half of the rail, which `main` runs before any command's code.

use std::io::{self, IsTerminal};
use std::time::Duration;

use berth_proto::agents::Markers;
use berth_proto::audit::{Attempt, Checker};
use berth_proto::git::same_repository;
use berth_proto::ops::Authorize;
use berth_proto::paths::Paths;
use berth_proto::rail::{Evidence, OVERRIDE, Refusal, Tier, verdict};
use berth_proto::{Code, Error, Result};

use crate::commands::Access;
use crate::context::Context;

/// How long a command that needs no daemon waits for a running one's opinion.
const COURTESY_WAIT: Duration = Duration::from_millis(500);

/// What this process can say about itself.
pub fn evidence() -> Evidence {
    Evidence {
        argv: std::env::args_os().map(|arg| arg.to_string_lossy().into()).collect(),
        cwd: std::env::current_dir().ok().map(|cwd| cwd.to_string_lossy().into()),
        stdin_tty: io::stdin().is_terminal(),
        stdout_tty: io::stdout().is_terminal(),
        markers: Markers::from_environment(std::env::vars_os()),
        overridden: std::env::var_os(OVERRIDE).is_some_and(|value| value == "1"),
        bridge: None,
    }
}

pub async fn check(access: Access, cx: &Context) -> Result<()> {
    let (Access::Request(tier) | Access::Local(tier)) = access else { return Ok(()) };
    let tier = match tier {
        Tier::OwnRepository if is_own_repository(cx)? => Tier::Open,
        Tier::OwnRepository => Tier::HumanOnly,
        other => other,
    };
    if tier == Tier::HumanOnly
        && let Err(refusal) = verdict(&cx.daemon.evidence().reading())
    {
        return Err(refuse(&cx.paths, cx.daemon.evidence(), &refusal));
    }
    match (access, tier) {
        (Access::Local(_), Tier::HumanOnly) => cx.daemon.call(&Authorize { tier }).await.map(drop),
        (Access::Local(_), _) => admit_chat_actor(tier, cx).await,
        _ => Ok(()),
    }
}

fn is_own_repository(cx: &Context) -> Result<bool> {
    let target = cx.directory()?;
    Ok(std::env::current_dir().is_ok_and(|here| same_repository(&here, target)))
}

/// Only a daemon knows which chat actors are listed, so without one nobody is. Everyone else
/// gets by without it.
async fn admit_chat_actor(tier: Tier, cx: &Context) -> Result<()> {
    let marked = cx.daemon.evidence().markers.chat_mark().is_some();
    let daemon = cx.daemon.clone().without_starting().quiet();
    let daemon = if marked { daemon } else { daemon.within(COURTESY_WAIT) };
    match daemon.call(&Authorize { tier }).await {
        Err(error) if error.code == Code::NotPermitted => Err(error),
        Err(_) if marked => Err(refuse_unlisted(&cx.paths, cx.daemon.evidence())),
        _ => Ok(()),
    }
}

/// Refuses a chat-driven agent that finds no daemon.
pub fn refuse_unlisted(paths: &Paths, evidence: &Evidence) -> Error {
    let why = "this is a chat-driven agent, and no daemon is running to say that it is listed";
    refuse(paths, evidence, &Refusal::Unlisted(why.into()))
}

fn refuse(paths: &Paths, evidence: &Evidence, refusal: &Refusal) -> Error {
    let attempt = Attempt {
        by: Checker::Client,
        command: &evidence.command(),
        argv: &evidence.argv,
        reading: &evidence.reading(),
        pid: Some(std::process::id()),
        cwd: evidence.cwd.as_ref().map(AsRef::as_ref),
    };
    attempt.refuse(paths, refusal)
}
