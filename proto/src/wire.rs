//! What surrounds an operation on the socket: versions, headers and the request's envelope.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RawPath;
use crate::rail::Evidence;

/// The `v1` of the routes. Releases only add to it.
pub const PROTOCOL: u32 = 1;

const PRODUCT: &str = concat!("berth/", env!("CARGO_PKG_VERSION"));

/// This release.
pub fn version() -> &'static str {
    // Read at run time from one string, so that a test can re-date a copy of a binary.
    std::hint::black_box(PRODUCT).trim_start_matches("berth/")
}

/// Whether release `candidate` is later than `other`. An unreadable version never is.
pub fn is_newer(candidate: &str, other: &str) -> bool {
    match (semver::Version::parse(candidate), semver::Version::parse(other)) {
        (Ok(candidate), Ok(other)) => candidate > other,
        _ => false,
    }
}

pub mod header {
    /// Request: the client's release. An older daemon answers `outdated` and does nothing.
    pub const CLIENT: &str = "berth-client";
    /// Response: the daemon's release.
    pub const VERSION: &str = "berth-version";
    /// Response: the daemon's policy path, percent-encoded.
    pub const POLICY: &str = "berth-policy";
    /// Response, repeated: something the user should hear, percent-encoded.
    pub const WARNING: &str = "berth-warning";
}

/// The keys that any request body may carry beside its arguments.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    /// The directory that the request is about. It defaults to the caller's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<RawPath>,
    /// Required for human-only operations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// A write that is sent again with the same id takes effect once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

/// Variables that list the permitted chat actors. They count in the daemon's environment only.
pub const ACTOR_LISTS: [&str; 2] = ["BERTH_SYSTEM_ACTORS", "BERTH_TRUSTED_ROOMS"];
