//! The page's files, compiled into the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! embed {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[$($(($name, $media_type, include_str!(concat!("page/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = embed! {
    "text/html; charset=utf-8": "index.html";
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8":
        "checkouts.css" "drawer.css" "frame.css" "map.css" "parts.css" "theme.css" "views.css";
    "text/javascript; charset=utf-8":
        "connection.js" "dom.js" "focus.js" "input.js" "lazy.js" "main.js" "parts.js"
        "preferences.js" "route.js" "visits.js" "words.js"
        "model/filters.js" "model/index.js" "model/search.js"
        "views/activity.js" "views/attention.js" "views/checkout.js" "views/checkouts.js"
        "views/drawer.js" "views/filters.js" "views/frame.js" "views/index.js" "views/map.js"
        "views/policy.js" "views/port.js" "views/ports.js" "views/routing.js"
        "views/sessions.js" "views/welcome.js";
};

pub fn routes<S: Clone + Send + Sync + 'static>(prefix: &str) -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, media_type, text)| {
        let path = format!("{prefix}/{}", name.trim_end_matches("index.html"));
        router.route(&path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}
