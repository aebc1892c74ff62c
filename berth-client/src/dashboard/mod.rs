//! The dashboard's server: an embedded page, and the few reads that it relays to the daemon.
//!
//! No route passes a request through, so the page cannot reach an operation that writes.

mod assets;
mod guard;
mod relay;

use axum::response::Redirect;
use axum::routing::{MethodRouter, get};
use axum::{Router, middleware};
use berth_proto::Error;

pub use self::guard::Address;
use self::relay::{ErrorResponse, Relay};
use crate::context::Context;

/// `checkup` answers with what `berth doctor` finds.
pub fn router(address: Address, cx: &Context, checkup: MethodRouter) -> Router {
    let home = cx.paths.home.as_ref().map(|home| home.to_string_lossy().into());
    let page = address.path();
    Router::new()
        .route("/{token}", get(|| async move { Redirect::temporary(&page) }))
        .route("/{token}/overview", get(relay::overview))
        .route("/{token}/history", get(relay::history))
        .route("/{token}/events", get(relay::events))
        .with_state(Relay { daemon: cx.daemon.clone(), home })
        .route("/{token}/checkup", checkup)
        .merge(assets::routes("/{token}"))
        .fallback(|| async { ErrorResponse(Error::not_found("the dashboard has no such page")) })
        .layer(middleware::from_fn_with_state(address, guard::guard))
}
