//! The few reads that the page may make of the daemon.

use std::collections::BTreeMap;
use std::path::Path;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use berth_disk::files::open_regular;
use berth_proto::error::ErrorBody;
use berth_proto::ops::{History, OpenedCheckout, Overview};
use berth_proto::text::shorten;
use berth_proto::{Error, Port};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::daemon::Daemon;
use crate::run::log;

/// How much of a log's end the page shows.
const LOG_LINES: usize = 12;
const LOG_LINE_CHARS: usize = 300;

#[derive(Clone)]
pub struct Relay {
    pub daemon: Daemon,
    /// The home directory, which the page shortens to `~` in paths.
    pub home: Option<String>,
}

/// An error that is sent to the page with the status and JSON that the daemon would use.
pub struct ErrorResponse(pub Error);

impl From<Error> for ErrorResponse {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.http_status());
        (status.unwrap_or(StatusCode::BAD_GATEWAY), Json(ErrorBody { error: self.0 }))
            .into_response()
    }
}

type Reply<T> = Result<Json<T>, ErrorResponse>;

/// What the page's drawer shows.
#[derive(Deserialize)]
pub struct Open {
    port: Option<Port>,
    checkout: Option<String>,
}

#[derive(Serialize)]
pub struct PageData {
    machine: Box<RawValue>,
    home: Option<String>,
    /// The end of each log of the opened checkout, by its path.
    logs: BTreeMap<String, Vec<String>>,
}

pub async fn overview(State(relay): State<Relay>, Query(open): Query<Open>) -> Reply<PageData> {
    let request = Overview { port: open.port, checkout: open.checkout };
    let machine: Box<RawValue> = relay.daemon.call_for_json(&request).await?.read()?;
    let logs = request.checkout.and_then(|_| ends_of_logs(&machine)).unwrap_or_default();
    Ok(Json(PageData { machine, home: relay.home, logs }))
}

/// The paths come from the daemon, so the page cannot have any other file read.
fn ends_of_logs(machine: &RawValue) -> Option<BTreeMap<String, Vec<String>>> {
    #[derive(Deserialize)]
    struct Machine {
        opened: OpenedCheckout,
    }
    let Machine { opened } = serde_json::from_str(machine.get()).ok()?;
    let end = |path: String| {
        let file = Path::new(&path);
        let lines = log::last_lines(&mut open_regular(file).ok()?, file, LOG_LINES).ok()?;
        Some((path, lines.iter().map(|line| shorten(line, LOG_LINE_CHARS).into()).collect()))
    };
    Some(opened.commands.into_iter().filter_map(|it| end(it.log?)).collect())
}

pub async fn history(State(relay): State<Relay>) -> Reply<Box<RawValue>> {
    Ok(Json(relay.daemon.call_for_json(&History::default()).await?.read()?))
}

/// Relays the daemon's events, until the daemon stops.
pub async fn events(State(relay): State<Relay>) -> Result<impl IntoResponse, ErrorResponse> {
    let events = stream::unfold(relay.daemon.events().await?, |mut events| async {
        Some((sse::Event::default().json_data(events.next().await?), events))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
