//! The answers that the switchboard itself gives a browser.

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};

use super::calls::Call;
use crate::domain::isolation::connections::{Reason, Route};
use crate::domain::isolation::plan::{Destination, Plan};

const MOST_LISTED: usize = 20;

pub fn redirect(location: HeaderValue) -> Response<Full<Bytes>> {
    let mut response = uncached(StatusCode::TEMPORARY_REDIRECT, String::new());
    response.headers_mut().insert(header::LOCATION, location);
    response
}

/// Says why the number leads nowhere, who does serve it, and how to get there.
pub fn no_server(call: &Call, plan: &Plan, route: Option<Route>) -> Response<Full<Bytes>> {
    let number = call.number;
    let why = match route {
        Some(Route { checkout, reason: Reason::Focus }) => format!(
            "It leads to <b>{}</b>, which is in focus, and nothing there answers on it.",
            escaped(&checkout.shown)
        ),
        Some(Route { checkout, .. }) => format!(
            "From here it leads to <b>{}</b>, and nothing there answers on it.",
            escaped(&checkout.shown)
        ),
        None => "From here it leads to no checkout.".into(),
    };
    let link = |checkout: &Destination| {
        let port = checkout.moves.get(&number)?;
        let (url, name) = (port.url(), escaped(&checkout.shown));
        let is_up = !call.exchange.servers.on(*port).is_empty();
        is_up.then(|| format!("<li><a href=\"{url}\">{url}</a> is {name}</li>"))
    };
    let links: String =
        plan.checkouts.iter().map(AsRef::as_ref).filter_map(link).take(MOST_LISTED).collect();
    let others = match links.is_empty() {
        true => String::new(),
        false => format!(
            "<p>These checkouts serve it:</p><ul>{links}</ul><p>To make localhost:{number} lead to \
             one of them, run <code>berth focus</code> in it.</p>"
        ),
    };
    let html = format!(
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=color-scheme content=\"light dark\">\
         <title>No server on {number}</title>\
         <body style=\"font:16px/1.5 system-ui;max-width:40em;margin:4em auto;padding:0 1em\">\
         <h1>No server on {number}</h1><p>berth gives each checkout its own localhost:{number}. {why} \
         <code>berth run -- COMMAND</code> starts a server.</p>{others}"
    );
    let mut response = uncached(StatusCode::BAD_GATEWAY, html);
    let kind = HeaderValue::from_static("text/html; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, kind);
    response
}

fn uncached(status: StatusCode, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
