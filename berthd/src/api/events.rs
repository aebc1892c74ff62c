//! The stream of server-sent events.

use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use berth_proto::events::{Event, EventKind};
use futures_util::{StreamExt, stream};
use tokio::sync::broadcast::error::RecvError;

use crate::engine::Engine;

/// Writing now and then is how a subscriber that has gone is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

fn resync(why: &str) -> Arc<Event> {
    Arc::new(Event::new(berth_proto::now(), EventKind::Resync, why))
}

pub fn stream(engine: &Engine) -> Response {
    let changes = stream::unfold(engine.subscribe(), |mut subscription| async {
        match subscription.recv().await {
            Ok(event) => Some((event, subscription)),
            Err(RecvError::Lagged(_)) => {
                Some((resync("events were skipped"), subscription.resubscribe()))
            }
            Err(RecvError::Closed) => None,
        }
    });
    let events = stream::iter([resync("subscribed")]).chain(changes).take_until(engine.stopping());
    let events = events.map(|event| sse::Event::default().json_data(&*event));
    Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)).into_response()
}
