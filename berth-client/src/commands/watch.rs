use std::process::ExitCode;
use std::time::Duration;

use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::events::{Event, EventKind};
use berth_proto::rail::Tier;

use super::{Access, Command};
use crate::context::Context;
use crate::daemon::events::Events;
use crate::term::output::{self, Stdout};
use crate::term::render;

const RECONNECT_EVERY: Duration = Duration::from_millis(250);

/// Print changes as they happen, until interrupted
///
/// With --json, each event is one line.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth watch")]
pub struct Args {}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Console)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let mut events = cx.daemon.events().await?;
        output::note("watching for changes; Ctrl-C stops");
        loop {
            match events.next().await {
                Some(event) if print(&event, cx)? == Stdout::Closed => {
                    return Ok(ExitCode::SUCCESS);
                }
                Some(_) => {}
                None => events = reconnect(cx).await,
            }
        }
    }
}

fn print(event: &Event, cx: &Context) -> Result<Stdout> {
    if cx.out.json {
        output::raw(serde_json::to_string(event).cannot("write JSON")? + "\n")
    } else if matches!(event.kind, EventKind::Resync | EventKind::Changed) {
        Ok(Stdout::Open)
    } else {
        output::styled(&render::event(event))
    }
}

/// Waits for a daemon to come back. Starting one here would undo a person's `berth daemon stop`.
async fn reconnect(cx: &Context) -> Events {
    output::note("the daemon has gone; waiting for it to come back");
    let daemon = cx.daemon.clone().without_starting();
    loop {
        tokio::time::sleep(RECONNECT_EVERY).await;
        if let Ok(events) = daemon.events().await {
            output::note("watching again");
            return events;
        }
    }
}
