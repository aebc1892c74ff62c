//! Each tool's request, and its reply cut down to what a model needs.

use berth_proto::ops::{
    Check, Claim, Claimed, Env, ISOLATED, Ls, Operation, Release, Released, Routes, Who,
};
use berth_proto::records::{PortRecord, Report};
use berth_proto::{Error, Result};
use serde_json::{Value, json};

use super::tools::ToolCall;
use crate::daemon::Daemon;

const MOST_ROWS: usize = 100;
const MOST_RECORDS: usize = 20;

/// What a tool returns to the model. Its body is a JSON object without nulls.
pub struct ToolResult {
    pub body: Value,
    pub failed: bool,
}

impl ToolResult {
    fn new(mut body: Value) -> Self {
        drop_nulls(&mut body);
        Self { body, failed: false }
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.body[key] = value;
        self
    }
}

impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        Self { failed: true, ..Self::new(json!({ "error": error })) }
    }
}

/// Sends the request that `call` stands for. `checkout` is the root of the checkout that the call
/// is about.
pub async fn ask(call: ToolCall, daemon: &Daemon, checkout: &str) -> Result<ToolResult> {
    match call {
        ToolCall::Check {} => send(daemon, Check::default(), |it| report(it, checkout)).await,
        ToolCall::Who { port } => send(daemon, Who { port }, |it| ToolResult::new(json!(it))).await,
        ToolCall::Ls { project, all } => {
            let request = Ls { project, all: all.unwrap_or_default(), ..Ls::default() };
            send(daemon, request, |it| listing(it, checkout)).await
        }
        ToolCall::Claim { role, extra, port, dynamic, note } => {
            let dynamic = dynamic.map(Into::into);
            send(daemon, Claim { role, extra, port, dynamic, note, force: false }, claimed).await
        }
        ToolCall::Release { port, all } => {
            let request = Release { port, all: all.unwrap_or_default(), force: false };
            send(daemon, request, released).await
        }
        ToolCall::Env {} => environment(daemon).await,
    }
}

/// In an isolated checkout, it also says which port each of the repository's numbers is moved to.
async fn environment(daemon: &Daemon) -> Result<ToolResult> {
    let result = send(daemon, Env {}, |it| ToolResult::new(json!(it))).await?;
    if result.body["variables"].get(ISOLATED).is_none() {
        return Ok(result);
    }
    let numbers = daemon.call(&Routes::default()).await?.into_iter().flat_map(|it| it.numbers);
    let moved = numbers.filter_map(|it| Some((it.number.to_string(), json!(it.moved_to?))));
    Ok(result.with("moved", Value::Object(moved.collect())))
}

async fn send<R: Operation>(
    daemon: &Daemon,
    request: R,
    shape: impl FnOnce(R::Reply) -> ToolResult,
) -> Result<ToolResult> {
    let (reply, mut warnings) = daemon.call_with_warnings(&request).await?;
    let answer = shape(reply);
    let reported = answer.body["warnings"].as_array().into_iter().flatten();
    for warning in reported.filter_map(Value::as_str) {
        if !warnings.iter().any(|known| known == warning) {
            warnings.push(warning.into());
        }
    }
    Ok(if warnings.is_empty() { answer } else { answer.with("warnings", json!(warnings)) })
}

fn report(mut report: Report, checkout: &str) -> ToolResult {
    report.ports.retain(|record| record.attention);
    let omitted = keep_nearest(&mut report.ports, MOST_RECORDS, checkout);
    let detailed = |record: &PortRecord| {
        let mut row = row(record);
        row["evidence"] = json!(record.evidence);
        row["advisory"] = json!(record.advisory);
        row
    };
    ToolResult::new(json!({
        "summary": report.summary,
        "attention": report.ports.iter().map(detailed).collect::<Value>(),
        "omitted": omitted,
        "warnings": report.warnings,
    }))
}

fn listing(mut records: Vec<PortRecord>, checkout: &str) -> ToolResult {
    let omitted = keep_nearest(&mut records, MOST_ROWS, checkout);
    ToolResult::new(
        json!({ "ports": records.iter().map(row).collect::<Value>(), "omitted": omitted }),
    )
}

/// Cuts `records` down to the `most` that concern the caller most. Returns how many were dropped,
/// if any were.
fn keep_nearest(records: &mut Vec<PortRecord>, most: usize, checkout: &str) -> Option<usize> {
    let omitted = records.len().checked_sub(most).filter(|omitted| *omitted > 0)?;
    records.sort_by_key(|it| (!it.attention, !it.mine, it.checkout.as_deref() != Some(checkout)));
    records.truncate(most);
    Some(omitted)
}

fn row(record: &PortRecord) -> Value {
    let live = record.live.as_ref();
    json!({
        "port": record.port,
        "state": record.state,
        "mine": record.mine,
        "project": record.project,
        "worktree": record.worktree,
        "role": record.role,
        "stack": record.stack,
        "holder": live.map(|it| it.process()),
        "startedBy": live.filter(|it| !it.adopted).and_then(|it| it.owner()),
        "adoptedBy": live.filter(|it| it.adopted).and_then(|it| it.owner()),
        "leftBehind": record.left_behind.then_some(true),
        "started": record.started.filter(|_| record.left_behind),
        "command": record.command,
        "movedFrom": record.moved_from,
        "routes": (!record.routes.is_empty()).then_some(&record.routes),
        "leasedBy": record.lease.as_ref().map(|it| it.owner.to_string()),
    })
}

fn claimed(reply: Claimed) -> ToolResult {
    let leases = reply.claimed.iter().map(|it| {
        json!({ "port": it.port, "role": it.role, "kind": it.kind, "owner": it.owner, "expires": it.expires })
    });
    ToolResult::new(json!({ "claimed": leases.collect::<Value>() }))
}

fn released(reply: Released) -> ToolResult {
    ToolResult { failed: !reply.refused.is_empty(), ..ToolResult::new(json!(reply)) }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
