//! Moving a Compose project's published ports to this checkout's.

use std::path::PathBuf;

use berth_proto::records::Variables;
use berth_proto::{Error, Result};

use crate::context::Context;

/// The variables that make Compose use the override.
pub const VARIABLES: [&str; 2] = ["COMPOSE_FILE", "COMPOSE_PROJECT_NAME"];

/// A written override, and how to make Compose use it.
pub struct Override {
    /// The override itself.
    pub file: PathBuf,
    /// Every file that Compose must load, in order: the project's own, then [`Override::file`].
    pub files: Vec<PathBuf>,
    pub project_name: String,
}

impl Override {
    /// [`VARIABLES`] with their values.
    pub fn variables(&self) -> Result<Variables> {
        Err(Error::failed("this is not built yet"))
    }
}

/// Writes this checkout's override, prints its warnings, and returns [`VARIABLES`] with values.
pub async fn write_override(cx: &Context) -> Result<Variables> {
    write_override_for(cx, &[]).await?.variables()
}

/// Writes the override for `files`, as `-f` flags name them, and prints its warnings. No files
/// means those that Compose would find by itself.
pub async fn write_override_for(_cx: &Context, _files: &[PathBuf]) -> Result<Override> {
    Err(Error::failed("this is not built yet"))
}
