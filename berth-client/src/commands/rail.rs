//! The client's half of the human-only rail, which `main` runs before any command's code.

use std::time::Duration;

use berth_disk::git::same_repository;
use berth_proto::ops::Authorize;
use berth_proto::rail::{Tier, verdict};
use berth_proto::{Code, Error, Result};

use crate::commands::Access;
use crate::context::Context;
use crate::daemon::caller::{refuse, refuse_unlisted};
use crate::daemon::sandbox;

/// How long a command that needs no daemon waits for a running daemon to admit or refuse it.
const COURTESY_WAIT: Duration = Duration::from_millis(500);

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
        let recorded = refusal_by_daemon(cx).await;
        return Err(recorded.unwrap_or_else(|| refuse(&cx.paths, cx.daemon.evidence(), &refusal)));
    }
    match (access, tier) {
        (Access::Local(_), Tier::HumanOnly) => cx.daemon.call(&Authorize { tier }).await.map(drop),
        (Access::Local(_), _) => admit_chat_actor(tier, cx).await,
        _ => Ok(()),
    }
}

/// Has the daemon refuse, and write the audit log, where a sandbox keeps the client from that log.
async fn refusal_by_daemon(cx: &Context) -> Option<Error> {
    if !sandbox::is_walled_off(&cx.paths.state) {
        return None;
    }
    let daemon = cx.daemon.clone().without_starting().quiet();
    let error = daemon.call(&Authorize { tier: Tier::HumanOnly }).await.err()?;
    matches!(error.code, Code::HumanOnly | Code::NotPermitted).then_some(error)
}

fn is_own_repository(cx: &Context) -> Result<bool> {
    let target = cx.directory()?;
    Ok(std::env::current_dir().is_ok_and(|here| same_repository(&here, target)))
}

/// Asks a running daemon whether the caller is admitted. Only the daemon knows which chat-driven
/// agents are listed, so without one they are all refused. Any other caller is refused only if the
/// daemon says so.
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
