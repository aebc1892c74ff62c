//! Moving a Compose project's published ports to this checkout's.

use berth_proto::records::Variables;
use berth_proto::{Error, Result};

use crate::context::Context;

/// The variables that make Compose use the override.
pub const VARIABLES: [&str; 2] = ["COMPOSE_FILE", "COMPOSE_PROJECT_NAME"];

/// Writes this checkout's override, prints its warnings, and returns [`VARIABLES`] with values.
pub async fn write_override(_cx: &Context) -> Result<Variables> {
    Err(Error::failed("this is not built yet"))
}
