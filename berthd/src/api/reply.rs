//! Replies and errors as HTTP responses.

use std::os::unix::ffi::OsStrExt;

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use berth_disk::paths::Paths;
use berth_proto::error::{Cannot, ErrorBody};
use berth_proto::text::shorten;
use berth_proto::wire::{self, header};
use berth_proto::{Error, Result};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde::Serialize;

const MOST_WARNINGS: usize = 8;
const WARNING_CHARS: usize = 600;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub fn error(error: Error) -> Response {
    let status =
        StatusCode::from_u16(error.code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(ErrorBody { error })).into_response()
}

pub fn json<T: Serialize>((reply, warnings): (Result<T>, Vec<String>)) -> Response {
    let cause = reply.as_ref().err().map(|error| error.message.clone());
    let mut response = reply.and_then(|reply| body(&reply)).unwrap_or_else(error);
    let repeats_error =
        |warning: &&String| cause.as_ref().is_some_and(|cause| warning.starts_with(cause));
    for warning in warnings.iter().filter(|it| !repeats_error(it)).take(MOST_WARNINGS) {
        append(response.headers_mut(), header::WARNING, shorten(warning, WARNING_CHARS).as_bytes());
    }
    response
}

/// axum's `Json` writes through a buffer that takes twice as long over a large report.
fn body(reply: &impl Serialize) -> Result<Response> {
    let json = serde_json::to_vec(reply).cannot("write the reply")?;
    Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
}

/// Says which daemon answered.
pub fn sign(mut response: Response, paths: &Paths) -> Response {
    append(response.headers_mut(), header::VERSION, wire::version().as_bytes());
    append(response.headers_mut(), header::POLICY, paths.policy.as_os_str().as_bytes());
    response
}

fn append(headers: &mut HeaderMap, name: &'static str, value: &[u8]) {
    if let Ok(value) = HeaderValue::try_from(percent_encode(value, ESCAPED).to_string()) {
        headers.append(name, value);
    }
}
