//! One run of a hook: its event, its way to the daemon, and its reply.

use std::path::Path;
use std::time::{Duration, Instant};

use berth_programs::agents::profile::{Moment, Reply};
use berth_proto::{Code, Result};
use serde_json::{Value, json};

use super::adapter::{Adapter, USUAL};
use super::event::Event;
use super::input;
use crate::context::Context;
use crate::daemon::Daemon;
use crate::term::output;

/// This deadline keeps a hook under 2 s, and leaves enough time to start a daemon. A hook with
/// nothing to say asks nothing of the daemon, and so never waits for it.
const DEADLINE: Duration = Duration::from_millis(1800);

/// This one keeps a hook under 200 ms, counting the time that its process takes to start and end.
const SHORT_DEADLINE: Duration = Duration::from_millis(170);

/// The flag that all the hook commands share.
#[derive(clap::Args)]
pub struct Flags {
    /// The agent that runs the hook
    #[arg(long, value_name = "NAME")]
    agent: Option<Adapter>,
}

pub struct Call<'a> {
    pub cx: &'a Context,
    pub event: Event,
    /// It asks about the agent's directory, as the agent's session, and prints no warnings.
    pub daemon: Daemon,
    /// Whether the hook names its agent. One that does not was installed by the first release,
    /// which had no hook at a prompt.
    pub is_current: bool,
    started: Instant,
}

impl<'a> Call<'a> {
    /// Reads the hook's input.
    pub fn receive(cx: &'a Context, flags: &Flags) -> Option<Self> {
        let started = Instant::now();
        let meant = flags.agent.or_else(|| Adapter::all().find(|it| it.agent.tool == USUAL))?;
        let event = Event::of(meant, &input::read());
        let mut daemon = cx.daemon.clone().quiet();
        if let Some(directory) = &event.directory {
            daemon = daemon.about(directory);
        }
        let agent = event.sender.agent;
        if let Some(id) = event.session.as_ref().filter(|_| agent.profile().has_unmarked_hooks) {
            daemon = daemon.in_session(agent, id);
        }
        Some(Self { cx, event, daemon, is_current: flags.agent.is_some(), started })
    }

    #[must_use]
    pub fn without_starting(self) -> Self {
        Self { daemon: self.daemon.without_starting(), ..self }
    }

    /// The directory in which the agent is working.
    pub fn directory(&self) -> Option<&Path> {
        self.event.directory.as_deref().or_else(|| self.cx.directory().ok())
    }

    /// Gives up on `work` at the hook's deadline.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        within(DEADLINE.saturating_sub(self.started.elapsed()), work).await
    }

    /// Like [`Call::in_time`], for work that the agent can do without.
    pub async fn briefly<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        within(SHORT_DEADLINE, work).await
    }

    /// Shows `text` to the model.
    pub fn tell(&self, moment: Moment, text: &str) -> Result<()> {
        let sender = self.event.sender;
        reply(match sender.reply {
            Reply::Key(key) => json!({ key: text }),
            Reply::Nested => json!({
                "hookSpecificOutput":
                    { "hookEventName": sender.event(moment), "additionalContext": text },
            }),
        })
    }

    /// Replaces the arguments of the tool call that is about to be made.
    pub fn replace_arguments(&self, arguments: &Value) -> Result<()> {
        let event = self.event.sender.event(Moment::BeforeBerthTool);
        reply(
            json!({ "hookSpecificOutput": { "hookEventName": event, "updatedInput": arguments } }),
        )
    }
}

pub fn reply(reply: Value) -> Result<()> {
    output::raw(format!("{reply}\n")).map(drop)
}

/// Gives up on `work` after `deadline`. An error goes to stderr, which the model does not see. So
/// does the giving up, if `BERTH_LOG` is set.
pub async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Option<T> {
    let Ok(outcome) = tokio::time::timeout(deadline, work).await else {
        if std::env::var_os("BERTH_LOG").is_some() {
            output::warn("the hook gave up, because the daemon did not answer in time");
        }
        return None;
    };
    if let Err(error) = &outcome
        && !matches!(error.code, Code::NotPermitted)
    {
        output::warn(&error.message);
    }
    outcome.ok()
}
