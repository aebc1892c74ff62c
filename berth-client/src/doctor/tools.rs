//! Checks of the optional programs that berth works with.

use std::process::{Command, Stdio};

use berth_proto::ops::NamesProvider;
use berth_proto::text::excerpt;
use semver::Version;

use super::PATIENCE;
use super::finding::{Check, Finding};
use crate::compose;
use crate::context::Context;
use crate::env::inherited::Override;
use crate::programs;

const COMPOSE: Check = Check("compose");
const PORTLESS: Check = Check("portless");
/// The first release of Compose that understands `!override`.
const OLDEST_COMPOSE: Version = Version::new(2, 24, 4);

pub async fn compose() -> Finding {
    let ask = |program: &str, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let version = tokio::task::spawn_blocking(move || {
        ask("docker", &["compose", "version", "--short"])
            .or_else(|| ask("docker-compose", &["version", "--short"]))
    });
    match tokio::time::timeout(PATIENCE, version).await {
        Ok(Ok(Some(version))) => compose_version(&version),
        Ok(_) => COMPOSE.info("not installed"),
        Err(_) => COMPOSE.info("installed, but it did not say its version"),
    }
}

fn compose_version(said: &str) -> Finding {
    // A vendor's suffix, as in 2.24.4-desktop.1, is dropped so that it is not read as a
    // pre-release.
    let release = said.trim_start_matches('v').split(['-', '+', '~']).next().unwrap_or_default();
    match Version::parse(release) {
        Ok(version) if version < OLDEST_COMPOSE => COMPOSE.warn(
            format!("Compose {version} cannot read berth's override"),
            format!("Upgrade Compose to {OLDEST_COMPOSE} or later."),
        ),
        _ => COMPOSE.ok(format!("version {}", excerpt(said))),
    }
}

/// Warns if this shell still has another checkout's override, because `docker compose` would then
/// act on that checkout's containers.
pub fn stray_compose_override(cx: &Context) -> Option<Finding> {
    let Override::Foreign(project) = Override::inherited(cx) else { return None };
    Some(COMPOSE.warn(
        format!("COMPOSE_FILE holds the override of {}", cx.paths.abbreviate(&project)),
        format!("Run `unset {}`.", compose::VARIABLES.join(" ")),
    ))
}

pub fn portless(provider: NamesProvider) -> Finding {
    match (provider, programs::find("portless")) {
        (NamesProvider::None, _) => PORTLESS.info("switched off by the policy"),
        (NamesProvider::Portless, Some(path)) => PORTLESS.ok(path.display().to_string()),
        (NamesProvider::Portless, None) => {
            PORTLESS.info("not installed; only `berth names` needs it")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::finding::Level;

    #[test]
    fn only_a_compose_known_to_be_too_old_is_a_warning() {
        for fine in ["2.24.4", "v2.24.4-desktop.1", "2.26.1+ds1", "5.5.1", "dev"] {
            assert_eq!(compose_version(fine).status, Level::Ok, "{fine}");
        }
        for old in ["1.29.2", "v2.24.3", "2.9.0-1"] {
            assert_eq!(compose_version(old).status, Level::Warn, "{old}");
        }
    }
}
