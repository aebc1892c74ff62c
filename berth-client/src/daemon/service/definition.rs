//! What a service runs, and with which environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use berth_disk::paths::Paths;
use berth_proto::records::Variables;
use berth_proto::text::excerpt;
use berth_proto::wire::ACTOR_LISTS;
use berth_proto::{Error, Result};

pub const STATE_DIR: &str = "BERTH_STATE_DIR";
pub const POLICY: &str = "BERTH_POLICY";
/// The variables that are copied into the service's files, because a service manager starts the
/// daemon with none of the shell's.
const CARRIED: [&str; 4] = ["BERTH_LOG", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG"];

/// What a service's files say. Each text is UTF-8 without control characters, so that both a
/// systemd unit and a plist can hold it.
pub struct Definition {
    pub program: String,
    pub socket: String,
    pub variables: Variables,
}

impl Definition {
    pub fn from_env(paths: &Paths) -> Result<Self> {
        let locations = [(STATE_DIR, &paths.state), (POLICY, &paths.policy)];
        let locations = locations.map(|(name, path)| (name, OsString::from(tidy(path))));
        let carried = CARRIED.into_iter().chain(ACTOR_LISTS);
        let carried = carried.filter_map(|name| Some((name, std::env::var_os(name)?)));
        let variables = locations.into_iter().chain(carried);
        Ok(Self {
            program: text(STATE_DIR, paths.link("berthd").into())?,
            socket: text(STATE_DIR, paths.socket().into())?,
            variables: variables
                .map(|(name, value)| Ok((name.into(), text(name, value)?)))
                .collect::<Result<_>>()?,
        })
    }

    /// Adds the variables that the outgoing daemon hands on, except those that are already set.
    pub fn inherit(&mut self, variables: &Variables) -> Result<()> {
        for (name, value) in variables {
            self.variables.entry(name.clone()).or_insert(text(name, value.into())?);
        }
        Ok(())
    }
}

/// `path` without doubled or trailing slashes, so that two spellings of it compare equal.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().collect()
}

fn text(what: &str, value: OsString) -> Result<String> {
    match value.to_str().filter(|text| !text.contains(char::is_control)) {
        Some(text) => Ok(text.into()),
        None => Err(Error::invalid(format!(
            "a service's file cannot hold {what}, which has a control character or is not UTF-8: {}",
            excerpt(&value.to_string_lossy())
        ))
        .hint("Change it, or go without a service: any command starts the daemon.")),
    }
}
