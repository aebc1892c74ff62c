//! Conditional requests for the report, so that polling editors cost almost nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::header::ETAG;
use axum::response::{IntoResponse, Response};
use berth_proto::ops::Check;
use berth_proto::records::Report;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::gate::Authorized;
use super::reply;
use crate::engine::Viewer;

/// For how long a tag answers conditional requests without a new look at the machine.
const FRESH_FOR: Duration = Duration::from_millis(900);

#[derive(Clone, Default)]
pub struct Tags(Arc<Mutex<HashMap<Viewer, Tag>>>);

struct Tag {
    value: String,
    made: Instant,
    /// How many events had been published by then.
    events: u64,
}

impl Tags {
    pub fn report(
        &self,
        request: Authorized<Check>,
        condition: Option<&str>,
        events: u64,
    ) -> Response {
        let tags = || self.0.lock();
        let (viewer, made) = (request.viewer(), Instant::now());
        let is_fresh = |tag: &Tag| tag.events == events && tag.made.elapsed() < FRESH_FOR;
        let unchanged = |tag: &str| {
            let response = (StatusCode::NOT_MODIFIED, [(ETAG, tag.to_owned())]);
            condition.is_some_and(|it| matches(it, tag)).then(|| response.into_response())
        };
        if let Some(response) =
            tags().get(&viewer).filter(|it| is_fresh(it)).and_then(|it| unchanged(&it.value))
        {
            return response;
        }
        let (report, warnings) = match request.serve() {
            (Ok(report), warnings) => (report, warnings),
            failed => return reply::json(failed),
        };
        let value = tag_of(&report);
        let mut tags = tags();
        tags.retain(|_, tag| is_fresh(tag));
        tags.insert(viewer, Tag { value: value.clone(), made, events });
        drop(tags);
        unchanged(&value).unwrap_or_else(|| {
            ([(ETAG, value)], reply::json((Ok(report), warnings))).into_response()
        })
    }
}

/// The tag leaves out what changes while the machine stands still: the time, a server's memory,
/// and the rounding of its start.
fn tag_of(report: &Report) -> String {
    let mut steady = report.clone();
    steady.generated_at = Timestamp::UNIX_EPOCH;
    for port in &mut steady.ports {
        port.started = None;
        port.command.iter_mut().for_each(|command| command.memory_bytes = 0);
    }
    let digest = Sha256::digest(serde_json::to_vec(&steady).unwrap_or_default());
    format!("W/\"{digest:.24x}\"")
}

/// HTTP's weak comparison of `If-None-Match` with a tag.
fn matches(condition: &str, tag: &str) -> bool {
    let bare = |tag: &str| tag.trim().trim_start_matches("W/").to_owned();
    condition.split(',').any(|candidate| candidate.trim() == "*" || bare(candidate) == bare(tag))
}
