//! The few reads that the page may make of the daemon.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use berth_proto::error::ErrorBody;
use berth_proto::ops::{History, Overview};
use berth_proto::{Error, Port};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::daemon::Daemon;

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

#[derive(Deserialize)]
pub struct OpenPort {
    port: Option<Port>,
}

#[derive(Serialize)]
pub struct PageData {
    machine: Box<RawValue>,
    home: Option<String>,
}

pub async fn overview(State(relay): State<Relay>, Query(open): Query<OpenPort>) -> Reply<PageData> {
    let machine = relay.daemon.call_as(&Overview { port: open.port }).await?;
    Ok(Json(PageData { machine, home: relay.home }))
}

pub async fn history(State(relay): State<Relay>) -> Reply<Box<RawValue>> {
    Ok(Json(relay.daemon.call_as(&History::default()).await?))
}

/// Relays the daemon's events, until the daemon stops.
pub async fn events(State(relay): State<Relay>) -> Result<impl IntoResponse, ErrorResponse> {
    let events = stream::unfold(relay.daemon.events().await?, |mut events| async {
        Some((sse::Event::default().json_data(events.next().await?), events))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
