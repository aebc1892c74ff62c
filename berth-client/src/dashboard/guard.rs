//! Keeps other users, and other sites in the same browser, away from the dashboard.

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use berth_proto::Port;
use sha2::{Digest, Sha256};

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    // The page links to dev servers, which must not be told the token.
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// Where the dashboard is. The token is in the path because a cookie would be sent to every
/// other server on 127.0.0.1.
#[derive(Clone)]
pub struct Address {
    port: Port,
    token: String,
}

impl Address {
    pub fn new(port: Port) -> Self {
        Self { port, token: uuid::Uuid::new_v4().simple().to_string() }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.path())
    }

    pub(super) fn path(&self) -> String {
        format!("/{}/", self.token)
    }

    /// Whether the `Host` header names this dashboard. A site that points its own name at 127.0.0.1
    /// fails this check, because the browser still sends that name.
    fn is_host(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        (name == "127.0.0.1" || name.eq_ignore_ascii_case("localhost"))
            && port == self.port.to_string()
    }

    /// Compares digests, so that the time taken does not reveal how nearly right a guess was.
    fn is_token(&self, token: &str) -> bool {
        Sha256::digest(token) == Sha256::digest(&self.token)
    }

    fn refusal(&self, request: &Request) -> Option<Response> {
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let token = request.uri().path().split('/').nth(1);
        let refusal = if !host.is_some_and(|host| self.is_host(host)) {
            let why = format!("The dashboard answers only as 127.0.0.1:{}.\n", self.port);
            (StatusCode::FORBIDDEN, why).into_response()
        } else if !token.is_some_and(|token| self.is_token(token)) {
            let why = "The token is missing or old. Open the URL that `berth ui` printed.\n";
            (StatusCode::FORBIDDEN, why).into_response()
        } else if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let why = "The dashboard is read-only.\n";
            (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET, HEAD")], why).into_response()
        } else {
            return None;
        };
        Some(refusal)
    }
}

pub(super) async fn guard(
    State(address): State<Address>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match address.refusal(&request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}
