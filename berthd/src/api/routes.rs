//! The routes. Each goes through [`Exchange::through_gate`].

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::error_handling::HandleErrorLayer;
use axum::extract::{FromRequestParts, RawQuery, State};
use axum::http::header::IF_NONE_MATCH;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use berth_proto::ops::*;
use berth_proto::rail::Tier;
use berth_proto::text::excerpt;
use berth_proto::wire::{self, Envelope, header};
use berth_proto::{Code, Error, RawPath};
use percent_encoding::percent_decode_str;
use tokio::task::block_in_place;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::{BoxError, ServiceBuilder};
use tower_http::trace::TraceLayer;

use super::gate::{self, Authorized};
use super::tags::Tags;
use super::{Origin, body, events, reply};
use crate::engine::{Engine, Handle};
use crate::observe::platform::Network;

/// Stalled senders count, so this is far above what the workers can take at once.
const MOST_REQUESTS: usize = 2048;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn router(engine: Arc<Engine>) -> Router {
    macro_rules! mount {
        ($($name:literal $request:ident => $reply:ty, $tier:expr;)*) => {
            Router::new()$(.route(concat!("/v1/", $name), post(operation::<$request>)))*
        };
    }
    let tags = Tags::default();
    let limits = ServiceBuilder::new()
        .layer(TraceLayer::new_for_http().on_failure(()))
        .layer(HandleErrorLayer::new(timed_out))
        .timeout(REQUEST_TIMEOUT)
        .layer(GlobalConcurrencyLimitLayer::new(MOST_REQUESTS));
    let sign = |State(engine): State<Arc<Engine>>, response| async move {
        reply::sign(response, &engine.paths)
    };
    berth_proto::operations!(mount)
        .route("/v1/hello", get(|it: Exchange| it.answer(Hello {}, Envelope::default())))
        .route("/v1/report", get(move |it, query, headers| report(it, query, headers, tags)))
        .route("/v1/ports/{port}", get(port))
        .route("/v1/env", get(|it: Exchange, query| it.answer(Env {}, envelope_of(query))))
        .route("/v1/events", get(subscribe))
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(limits)
        .layer(axum::middleware::map_response_with_state(engine.clone(), sign))
        .with_state(engine)
}

/// A request that has yet to pass the gate.
struct Exchange {
    engine: Arc<Engine>,
    peer: Origin,
    route: String,
}

impl FromRequestParts<Arc<Engine>> for Exchange {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, engine: &Arc<Engine>) -> Result<Self, Response> {
        let client = parts.headers.get(header::CLIENT).and_then(|version| version.to_str().ok());
        if client.is_some_and(|client| wire::is_newer(client, wire::version())) {
            let why = format!("berthd {} is older than its client", wire::version());
            return Err(reply::error(Error::new(Code::Outdated, why)));
        }
        Ok(Self {
            engine: engine.clone(),
            peer: parts
                .extensions
                .get()
                .copied()
                .unwrap_or(Origin { pid: None, network: Network::Hidden }),
            route: format!("{} {}", parts.method, excerpt(parts.uri.path())),
        })
    }
}

impl Exchange {
    async fn answer<R: Handle>(self, request: R, envelope: Envelope) -> Response {
        self.through_gate(request, envelope, |authorized, _| reply::json(authorized.serve()))
    }

    /// Says what is wrong with a request, unless its sender may send none at all.
    fn reject(self, response: Response) -> Response {
        self.through_gate(Authorize { tier: Tier::Open }, Envelope::default(), |_, _| response)
    }

    /// Reading the peer and the machine blocks. Another thread takes over the socket meanwhile,
    /// which is quicker than handing the request to it and back.
    fn through_gate<R: Handle>(
        self,
        request: R,
        envelope: Envelope,
        respond: impl FnOnce(Authorized<R>, &Engine) -> Response,
    ) -> Response {
        let Self { engine, peer, route } = self;
        let work = || match gate::admit(&engine, peer, &route, request, envelope) {
            Ok(authorized) => respond(authorized, &engine),
            Err(refusal) => reply::error(refusal),
        };
        catch_unwind(AssertUnwindSafe(|| block_in_place(work))).unwrap_or_else(|_| {
            reply::error(
                Error::failed("the daemon failed on this request").hint("Its log says more."),
            )
        })
    }
}

async fn operation<R: Handle>(exchange: Exchange, body: Body) -> Response {
    match body::read::<R>(body).await {
        Ok((request, envelope)) => exchange.answer(request, envelope).await,
        Err(error) => exchange.reject(reply::error(error)),
    }
}

async fn report(exchange: Exchange, query: RawQuery, headers: HeaderMap, tags: Tags) -> Response {
    let condition = headers.get(IF_NONE_MATCH).and_then(|it| it.to_str().ok()).map(str::to_owned);
    let respond = move |authorized: Authorized<Check>, engine: &Engine| {
        tags.report(authorized, condition.as_deref(), engine.feed.published())
    };
    exchange.through_gate(Check::default(), envelope_of(query), respond)
}

async fn port(exchange: Exchange, uri: Uri, query: RawQuery) -> Response {
    let typed = percent_decode_str(uri.path().rsplit('/').next().unwrap_or_default());
    match typed.decode_utf8_lossy().parse() {
        Ok(port) => exchange.answer(Who { port }, envelope_of(query)).await,
        Err(error) => exchange.reject(reply::error(error)),
    }
}

async fn subscribe(exchange: Exchange) -> Response {
    let request = Authorize { tier: Tier::Console };
    exchange.through_gate(request, Envelope::default(), |_, engine| events::stream(engine))
}

/// `?cwd=…`, read as bytes because a path need not be UTF-8.
fn envelope_of(RawQuery(query): RawQuery) -> Envelope {
    let cwd =
        query.iter().flat_map(|query| query.split('&')).find_map(|it| it.strip_prefix("cwd="));
    let decode =
        |cwd: &str| OsString::from_vec(percent_decode_str(&cwd.replace('+', " ")).collect());
    Envelope { cwd: cwd.map(|cwd| RawPath(decode(cwd).into())), ..Envelope::default() }
}

async fn unknown_route(exchange: Exchange, uri: Uri) -> Response {
    let error = Error::not_found(format!("there is no route {}", excerpt(uri.path())));
    exchange.reject(reply::error(error))
}

async fn wrong_method(exchange: Exchange, method: Method, uri: Uri) -> Response {
    let error = Error::invalid(format!("{} does not take {method}", excerpt(uri.path())));
    exchange.reject((StatusCode::METHOD_NOT_ALLOWED, reply::error(error)).into_response())
}

async fn timed_out(_: BoxError) -> Response {
    reply::error(Error::new(Code::Timeout, "the daemon took more than 30 s to answer"))
}
