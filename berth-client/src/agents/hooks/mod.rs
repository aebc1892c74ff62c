//! Claude Code's hooks: which there are, what they say, and their place in a settings file.

pub mod advice;
pub mod bind_failure;
pub mod briefing;
pub mod input;
pub mod settings;
mod splice;
pub mod table;

use std::process::ExitCode;
use std::time::Duration;

use berth_proto::{Code, Result};
use serde_json::{Value, json};

use crate::term::output;

/// This deadline keeps a hook under 200 ms, counting the time that its process takes to start and
/// end.
const DEADLINE: Duration = Duration::from_millis(170);

/// Does a hook's work unless it takes too long. A hook never fails.
pub async fn briefly(work: impl Future<Output = Result<()>>) -> Result<ExitCode> {
    within(DEADLINE, work).await;
    Ok(ExitCode::SUCCESS)
}

/// Gives up on `work` after `deadline`. An error goes to stderr, which the model does not see.
pub async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Option<T> {
    let outcome = tokio::time::timeout(deadline, work).await.ok()?;
    if let Err(error) = &outcome
        && !matches!(error.code, Code::NotPermitted)
    {
        output::warn(&error.message);
    }
    outcome.ok()
}

/// Shows `text` to the model.
pub fn add_context(event: &str, text: &str) -> Result<()> {
    reply(json!({ "hookEventName": event, "additionalContext": text }))
}

/// Replaces the arguments of the tool call that is about to be made.
pub fn update_input(arguments: &Value) -> Result<()> {
    reply(json!({ "hookEventName": "PreToolUse", "updatedInput": arguments }))
}

fn reply(specific: Value) -> Result<()> {
    output::raw(format!("{}\n", json!({ "hookSpecificOutput": specific }))).map(drop)
}
