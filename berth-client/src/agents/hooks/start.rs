//! The start of a session, or of its work in another checkout.

use berth_disk::git::GitCheckout;
use berth_programs::agents::profile::{Moment, Variables};
use berth_proto::ops::{
    Commands, DataHere, Exported, Ls, Routes, SessionStart, SessionUpdate, Started, WhichCommands,
};

use super::briefing::{self, News, Shell};
use super::call::Call;
use super::{preparing, variables};
use crate::daemon::reach;
use crate::env::{exposure, movers};
use crate::term::output;

/// Records the session and sets up its shell. Returns the briefing, if it is time for one.
pub async fn begin(call: &Call<'_>) -> Option<String> {
    let (mut started, warnings) = record(call).await?;
    exposure::withhold_port(&mut started.exported);
    if let Err(error) = variables::prepare(call, &started.exported) {
        output::warn(&error.message);
    }
    // A resumed session may be about to go back to its worktree, so its first prompt briefs it.
    let has_prompt_hook = call.is_current && call.event.sender.event(Moment::Prompt).is_some();
    if has_prompt_hook && call.event.is_caused_by("resume") {
        let put_off = SessionUpdate { unbriefed: true, ..SessionUpdate::default() };
        if call.in_time(call.daemon.call(&put_off)).await.is_some() {
            return None;
        }
    }
    brief(call, started, &warnings).await
}

/// The briefing for a session that has had none about the checkout that it is in.
pub async fn catch_up(call: &Call<'_>) -> Option<String> {
    if call.in_time(call.daemon.call(&SessionUpdate::default())).await?.briefed {
        return None;
    }
    let (started, warnings) = record(call).await?;
    brief(call, started, &warnings).await
}

async fn record(call: &Call<'_>) -> Option<(Started, Vec<String>)> {
    let start = SessionStart { session_id: call.event.session.clone() };
    call.in_time(call.daemon.call_with_warnings(&start)).await
}

async fn brief(call: &Call<'_>, started: Started, warnings: &[String]) -> Option<String> {
    let Started { exported, busy } = started;
    let Exported { checkout: Some(checkout), .. } = &exported else {
        // Nothing is said outside git or at the root of a bare repository, where no server is run.
        let directory = call.directory()?;
        let is_checkout =
            || GitCheckout::around(directory).is_some_and(|it| it.is_linked() || !it.is_bare());
        if reach::avoiding(reach::foreign_mounts(None), is_checkout) == Some(false) {
            return None;
        }
        let trouble = warnings.last().map(|warning| briefing::trouble(warning));
        return Some(trouble.unwrap_or(briefing::UNREGISTERED.into()));
    };
    let here = Ls { here: true, ..Ls::default() };
    let held = if busy { call.in_time(call.daemon.call(&here)).await } else { None };
    let ours = Commands { which: WhichCommands::Here };
    let commands = if busy { call.in_time(call.daemon.call(&ours)).await } else { None };
    let routes = match movers::are_wanted(&exported.variables) {
        true => call.in_time(call.daemon.call(&Routes::default())).await,
        false => None,
    };
    let routing = routes.into_iter().flatten().find(|project| project.here);
    let data = match movers::are_wanted(&exported.variables) && checkout.slot != Some(0) {
        true => call.in_time(call.daemon.call(&DataHere::default())).await,
        false => None,
    };
    let shell = match call.event.sender.variables {
        Variables::Unreachable => Shell::Bare,
        Variables::Script(_) | Variables::Hook => Shell::Prepared,
    };
    // This comes last, so that a slow one costs the briefing nothing.
    let prepared = call.in_time(preparing::prepare(checkout.worktree.as_ref())).await;
    let news = News {
        data: data.unwrap_or_default(),
        held: held.unwrap_or_default(),
        commands: commands.unwrap_or_default(),
        prepared: prepared.unwrap_or_default(),
    };
    Some(briefing::session(&exported, checkout, shell, routing.as_ref(), news))
}
