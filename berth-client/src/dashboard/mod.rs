//! The dashboard's server: an embedded page, and the few reads that it relays to the daemon.
//!
//! No route passes a request through, so the page cannot reach an operation that writes.

mod assets;
mod guard;

use std::path::Path;

use axum::extract::{self, State};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use berth_proto::Error;
use berth_proto::error::ErrorBody;
use berth_proto::events::Event;
use berth_proto::ops::{Check, History, PolicyView, ShowPolicy, Who, WorktreesList};
use berth_proto::records::{PortRecord, Report, Worktree};
use futures_util::stream;
use serde::Serialize;

pub use self::guard::Address;
use crate::context::Context;
use crate::daemon::Daemon;

/// How many events of the history the page shows, whether for all ports or for one.
const RECENT_EVENTS: usize = 200;

#[derive(Clone)]
struct Relay {
    daemon: Daemon,
    home: Option<String>,
}

/// Everything that the page draws, except for the drawer with one port's detail.
#[derive(Serialize)]
struct PageData {
    report: Report,
    policy: PolicyView,
    worktrees: Vec<Worktree>,
    history: Vec<Event>,
    /// The home directory, which the page shortens to `~` in paths.
    home: Option<String>,
}

#[derive(Serialize)]
struct Detail {
    record: PortRecord,
    history: Vec<Event>,
}

/// An error that is sent to the page with the status and JSON that the daemon would use.
struct ErrorResponse(Error);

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

pub fn router(address: Address, cx: &Context) -> Router {
    // An open page must not undo a person's `berth daemon stop`, so it never starts a daemon. It
    // asks about `/` because it shows the whole machine and not one checkout.
    let daemon = cx.daemon.clone().without_starting().quiet().about(Path::new("/"));
    let home = cx.paths.home.as_ref().map(|home| home.to_string_lossy().into());
    let page = address.path();
    Router::new()
        .route("/{token}", get(|| async move { Redirect::temporary(&page) }))
        .route("/{token}/snapshot", get(snapshot))
        .route("/{token}/ports/{port}", get(detail))
        .route("/{token}/events", get(events))
        .merge(assets::routes("/{token}"))
        .fallback(|| async { ErrorResponse(Error::not_found("the dashboard has no such page")) })
        .layer(middleware::from_fn_with_state(address, guard::guard))
        .with_state(Relay { daemon, home })
}

async fn snapshot(State(relay): State<Relay>) -> Result<Json<PageData>, ErrorResponse> {
    let Relay { daemon, home } = relay;
    Ok(Json(PageData {
        report: daemon.call(&Check::default()).await?,
        policy: daemon.call(&ShowPolicy {}).await?,
        worktrees: daemon.call(&WorktreesList::default()).await?,
        history: daemon.call(&History { port: None, limit: Some(RECENT_EVENTS) }).await?,
        home,
    }))
}

async fn detail(
    State(Relay { daemon, .. }): State<Relay>,
    extract::Path((_, port)): extract::Path<(String, String)>,
) -> Result<Json<Detail>, ErrorResponse> {
    let port = port.parse()?;
    Ok(Json(Detail {
        record: daemon.call(&Who { port }).await?,
        history: daemon.call(&History { port: Some(port), limit: Some(RECENT_EVENTS) }).await?,
    }))
}

/// Relays the daemon's events. The stream ends when the daemon stops, which is how the page learns
/// that it has.
async fn events(State(relay): State<Relay>) -> Result<impl IntoResponse, ErrorResponse> {
    let events = stream::unfold(relay.daemon.events().await?, |mut events| async {
        Some((sse::Event::default().json_data(events.next().await?), events))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
