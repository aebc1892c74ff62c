//! A browser's plain HTTP, which is routed request by request because one connection serves
//! several tabs. Bodies, streams and WebSockets pass through as they come.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, client, server};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::spawn_local;

use super::calls::Call;
use super::page;
use super::shares::Share;
use crate::domain::isolation::connections::{Authority, Headers, Reason, Route};
use crate::domain::isolation::plan::Plan;
use crate::domain::registry::CheckoutId;

type Response = hyper::Response<Either<Incoming, Full<Bytes>>>;

/// One connection of a browser's.
struct Visit {
    call: Call,
    /// The checkout that its latest request reached, if that was by following the focus.
    follows: RefCell<Option<CheckoutId>>,
    /// The two sides of a WebSocket, once both have agreed to one.
    upgrade: RefCell<Option<(OnUpgrade, OnUpgrade, Rc<Share>)>>,
}

/// Waits for the browser's first bytes, since it may connect long before it has a request. A
/// request starts with its method, and TLS with a byte that is no letter.
pub async fn is_spoken_on(socket: &TcpStream) -> bool {
    let mut first = [0];
    socket.peek(&mut first).await.is_ok() && first[0].is_ascii_alphabetic()
}

pub async fn serve(call: Call, socket: TcpStream, mut plans: watch::Receiver<Arc<Plan>>) {
    // It fails only for a socket that has been reset.
    let _ = socket.set_nodelay(true);
    let visit = Rc::new(Visit { call, follows: RefCell::default(), upgrade: RefCell::default() });
    let requests = async {
        let mut http = server::conn::http1::Builder::new();
        http.preserve_header_case(true).auto_date_header(false);
        let service = service_fn(|request| visit.clone().answer(request));
        http.serve_connection(TokioIo::new(socket), service).with_upgrades().await.ok()?;
        let (browser, server, _share) = visit.upgrade.take()?;
        let [mut browser, mut server] = [browser.await.ok()?, server.await.ok()?].map(TokioIo::new);
        tokio::io::copy_bidirectional(&mut browser, &mut server).await.ok()
    };
    tokio::select! {
        () = visit.call.focus_leaves(&mut plans, || visit.follows.borrow().clone()) => {}
        _ = requests => {}
    }
}

impl Visit {
    /// An error closes the browser's connection, as the server's own failure would have.
    async fn answer(self: Rc<Self>, mut request: Request<Incoming>) -> hyper::Result<Response> {
        let (call, plan) = (&self.call, self.call.plan().await);
        let header = |name| text(request.headers(), name);
        let (host, origin, referer) =
            (header(header::HOST), header(header::ORIGIN), header(header::REFERER));
        let route = plan.route(&call.client, call.number, Headers { host, origin, referer });
        let followed = route.filter(|route| route.reason == Reason::Focus);
        self.follows.replace(followed.map(|route| route.checkout.id.clone()));
        let no_server = || page::no_server(call, &plan, route).map(Either::Right);
        let Some(route) = route else { return Ok(no_server()) };
        if let Some(location) = real_location(&request, call, route) {
            return Ok(page::redirect(location).map(Either::Right));
        }
        let Some((server, share)) = call.dial(route.checkout).await else { return Ok(no_server()) };

        let usual = origin.and_then(|it| route.checkout.usual_origin(it)?.try_into().ok());
        let origins = usual.and_then(|usual: HeaderValue| {
            Some((request.headers_mut().insert(header::ORIGIN, usual.clone())?, usual))
        });
        let (browser, share) = (hyper::upgrade::on(&mut request), Rc::new(share));
        let mut response = forward(request, server, share.clone()).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            self.upgrade.replace(Some((browser, hyper::upgrade::on(&mut response), share)));
        }
        let headers = response.headers_mut();
        if let Some((real, usual)) = origins
            && let Some(allowed) = headers.get_mut(header::ACCESS_CONTROL_ALLOW_ORIGIN)
            && *allowed == usual
        {
            *allowed = real;
        }
        // The browser's cache would otherwise give one checkout's reply to another's page.
        headers.append(header::VARY, HeaderValue::from_static("Origin, Referer"));
        Ok(response.map(Either::Left))
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Where to send a navigation that only its `Referer` routes, as after a login. The page that it
/// loads must be on the real port, or its own requests would name no checkout.
fn real_location(request: &Request<Incoming>, call: &Call, route: Route) -> Option<HeaderValue> {
    let header = |name| text(request.headers(), name);
    let is_navigation = match header(HeaderName::from_static("sec-fetch-mode")) {
        Some(mode) => mode == "navigate",
        None => header(header::ACCEPT).is_some_and(|it| it.starts_with("text/html")),
    };
    let is_due =
        route.reason == Reason::Referer && request.method() == Method::GET && is_navigation;
    let port = route.checkout.moves.get(&call.number).filter(|_| is_due)?;
    let host = Authority::of(header(header::REFERER)?).host;
    format!("http://{host}:{port}{}", request.uri().path_and_query()?).try_into().ok()
}

/// Each request has a connection of its own, since the next may be for another checkout.
async fn forward(
    request: Request<Incoming>,
    server: TcpStream,
    share: Rc<Share>,
) -> hyper::Result<hyper::Response<Incoming>> {
    let _ = server.set_nodelay(true);
    let mut http = client::conn::http1::Builder::new();
    http.preserve_header_case(true).allow_obsolete_multiline_headers_in_responses(true);
    let (mut sender, connection) = http.handshake(TokioIo::new(Patient(server))).await?;
    spawn_local(async move { (connection.with_upgrades().await, share) });
    sender.send_request(request).await
}

/// A server's socket on which a failed write is no error. A server may answer before it has read
/// the whole request, as with a 413, and then close. That answer must still be read.
struct Patient(TcpStream);

impl AsyncRead for Patient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Patient {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes).map(|written| written.or(Ok(bytes.len())))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
