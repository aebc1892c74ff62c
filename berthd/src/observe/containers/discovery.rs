//! Where container engines listen.

use std::fs;
use std::path::{Path, PathBuf};

use berth_disk::files;
use berth_proto::text::split_mark;
use sha2::{Digest, Sha256};

const IN_HOME: [&str; 7] = [
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".colima/default/docker.sock",
    ".config/colima/default/docker.sock",
    ".orbstack/run/docker.sock",
    ".rd/docker.sock",
    ".local/share/containers/podman/machine/podman.sock",
];
const IN_RUNTIME_DIR: [&str; 2] = ["docker.sock", "podman/podman.sock"];
const SYSTEM_WIDE: [&str; 2] = ["/var/run/docker.sock", "/run/podman/podman.sock"];

/// The settings that choose an engine.
#[derive(Default)]
pub struct Settings {
    pub host: Option<String>,
    pub context: Option<String>,
    pub config_dir: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub runtime_dir: Option<PathBuf>,
    pub temporary_dir: Option<PathBuf>,
}

impl Settings {
    pub fn from_env(home: Option<&Path>) -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let usual_runtime_dir = || format!("/run/user/{}", nix::unistd::geteuid());
        Self {
            host: variable("DOCKER_HOST"),
            context: variable("DOCKER_CONTEXT"),
            config_dir: variable("DOCKER_CONFIG")
                .map(Into::into)
                .or(home.map(|it| it.join(".docker"))),
            home: home.map(Into::into),
            temporary_dir: variable("TMPDIR").filter(|_| cfg!(target_os = "macos")).map(Into::into),
            runtime_dir: Some(variable("XDG_RUNTIME_DIR").unwrap_or_else(usual_runtime_dir).into()),
        }
    }

    /// Where an engine might be. A variable that names one rules out the rest. An engine
    /// that is not behind a Unix socket publishes on another machine.
    pub fn candidates(&self) -> Vec<PathBuf> {
        if let Some(host) = &self.host {
            return socket_path(host).into_iter().collect();
        }
        if let Some(context) = self.context.as_ref().filter(|name| *name != "default") {
            return self.context_socket(context).into_iter().collect();
        }
        let current = self.config("config.json", "/currentContext");
        let under = |directory: &Option<PathBuf>, names: &[&str]| -> Vec<PathBuf> {
            directory
                .iter()
                .flat_map(|directory| names.iter().map(|it| directory.join(it)))
                .collect()
        };
        let mut sockets = Vec::from_iter(current.and_then(|name| self.context_socket(&name)));
        sockets.extend(under(&self.home, &IN_HOME));
        sockets.extend(under(&self.runtime_dir, &IN_RUNTIME_DIR));
        sockets.extend(self.podman_machines());
        sockets.extend(SYSTEM_WIDE.map(PathBuf::from));
        sockets
    }

    /// On macOS each of Podman's virtual machines has a socket that is named after it.
    fn podman_machines(&self) -> impl Iterator<Item = PathBuf> {
        let entries =
            self.temporary_dir.iter().flat_map(|it| fs::read_dir(it.join("podman"))).flatten();
        entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|it| it.to_string_lossy().ends_with("-api.sock"))
    }

    fn context_socket(&self, name: &str) -> Option<PathBuf> {
        let meta = format!("contexts/meta/{:x}/meta.json", Sha256::digest(name));
        socket_path(&self.config(&meta, "/Endpoints/docker/Host")?)
    }

    fn config(&self, file: &str, pointer: &str) -> Option<String> {
        let text =
            String::from_utf8(files::read_limited(&self.config_dir.as_ref()?.join(file)).ok()?)
                .ok()?;
        let json: serde_json::Value = serde_json::from_str(split_mark(&text).1).ok()?;
        Some(json.pointer(pointer)?.as_str()?.into())
    }
}

fn socket_path(host: &str) -> Option<PathBuf> {
    host.strip_prefix("unix://").map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_socket_of_a_podman_machine_is_found_in_the_temporary_directory() {
        let temporary = tempfile::tempdir().unwrap();
        let sockets =
            ["dev-api.sock", "dev-gvproxy.sock"].map(|it| temporary.path().join("podman").join(it));
        sockets.iter().for_each(|socket| files::replace(socket, b"", 0o600).unwrap());
        let settings =
            Settings { temporary_dir: Some(temporary.path().into()), ..Settings::default() };
        assert_eq!(sockets.map(|socket| settings.candidates().contains(&socket)), [true, false]);
    }

    #[test]
    fn the_host_beats_the_context_which_beats_the_usual_places() {
        let config = tempfile::tempdir().unwrap();
        let colima = "f24fd3749c1368328e2b149bec149cb6795619f244c5b584e844961215dadd16";
        let meta = config.path().join("contexts/meta").join(colima);
        fs::create_dir_all(&meta).unwrap();
        fs::write(meta.join("meta.json"), r#"{"Endpoints":{"docker":{"Host":"unix:///c.sock"}}}"#)
            .unwrap();
        fs::write(config.path().join("config.json"), r#"{"currentContext":"colima"}"#).unwrap();

        let mut settings =
            Settings { config_dir: Some(config.path().into()), ..Settings::default() };
        assert_eq!(
            settings.candidates()[..2],
            ["/c.sock", "/var/run/docker.sock"].map(PathBuf::from)
        );
        settings.context = Some("colima".into());
        assert_eq!(settings.candidates(), [PathBuf::from("/c.sock")]);
        settings.host = Some("unix:///h.sock".into());
        assert_eq!(settings.candidates(), [PathBuf::from("/h.sock")]);
        settings.host = Some("ssh://build".into());
        assert_eq!(settings.candidates(), Vec::<PathBuf>::new());
    }
}
