//! Where berth's files live.
//!
//! Nothing here reads `XDG_*` or `TMPDIR`: they differ between a shell, a service and an MCP
//! server, which would split one registry in two.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use berth_proto::error::Cannot;
use berth_proto::{Error, Name, Result};

const SOCKET: &str = "berthd.sock";
/// Where, under the home directory, browser profiles are kept.
const PROFILES: &str = ".local/share/berth/profiles/";
/// What fits in a socket address on every supported system.
pub const SOCKET_ADDRESS_BYTES: usize = 103;

#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    pub home: Option<PathBuf>,
    pub policy: PathBuf,
    pub state: PathBuf,
}

impl Paths {
    pub fn from_env() -> Result<Self> {
        let home = std::env::home_dir();
        let variable = |name| {
            let value = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
            Some(expand_home(&value, home.as_deref()))
        };
        let choose = |explicit: Option<PathBuf>, in_home: &str| {
            let path =
                explicit.or_else(|| Some(home.as_ref()?.join(in_home))).ok_or_else(|| {
                    Error::failed("there is no home directory")
                        .hint("Set HOME, or both BERTH_STATE_DIR and BERTH_POLICY.")
                })?;
            std::path::absolute(&path).cannot(format_args!("resolve {}", path.display()))
        };
        let policy = variable("BERTH_POLICY")
            .or_else(|| Some(variable("BERTH_CONFIG_DIR")?.join("policy.toml")));
        Ok(Self {
            policy: choose(policy, ".config/berth/policy.toml")?,
            state: choose(variable("BERTH_STATE_DIR"), ".local/state/berth")?,
            home,
        })
    }

    pub fn socket(&self) -> PathBuf {
        self.state.join(SOCKET)
    }

    pub fn audit_log(&self) -> PathBuf {
        self.state.join("audit.log")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.state.join("berthd.log")
    }

    /// The directory of the logs of detached commands.
    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    /// Locked by the daemon for as long as it lives, and holds its pid.
    pub fn daemon_lock(&self) -> PathBuf {
        self.state.join("berthd.lock")
    }

    /// The link to the installed `berth` or `berthd`, which the client keeps current.
    pub fn link(&self, program: &str) -> PathBuf {
        self.state.join("bin").join(program)
    }

    pub fn create_state_dir(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.state)
    }

    /// The directory of a browser profile, if there is a home directory.
    pub fn profile(&self, name: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(PROFILES).join(name))
    }

    /// A path to the socket that fits in a socket address.
    pub fn socket_address(&self) -> io::Result<SocketAddress> {
        self.address_of(SOCKET)
    }

    /// A path to this socket in the state directory that fits in a socket address.
    pub fn address_of(&self, socket: &str) -> io::Result<SocketAddress> {
        let path = self.state.join(socket);
        if path.as_os_str().len() <= SOCKET_ADDRESS_BYTES {
            return Ok(SocketAddress { path, _shortcut: None });
        }
        let shortcut = tempfile::Builder::new().prefix("berth-").tempdir_in("/tmp")?;
        let link = shortcut.path().join("state");
        symlink(&self.state, &link)?;
        Ok(SocketAddress { path: link.join(socket), _shortcut: Some(shortcut) })
    }

    /// `path` with `~` for the home directory.
    pub fn abbreviate(&self, path: impl AsRef<Path>) -> String {
        abbreviate(path.as_ref(), self.home.as_deref())
    }
}

/// Valid until it is dropped.
pub struct SocketAddress {
    pub path: PathBuf,
    _shortcut: Option<TempDir>,
}

/// The name of a checkout's browser profile.
pub fn profile_name(project: &Name, checkout: &str) -> String {
    format!("{project}-{checkout}")
}

/// The name of the profile of berth's that a browser's command line mentions.
pub fn profile_in(command_line: &str) -> Option<&str> {
    command_line.split_once(PROFILES)?.1.split([' ', '/']).next()
}

/// Options that create a file which only its owner can read. A named pipe in its place gives an
/// error, where it would otherwise block.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600).custom_flags(libc::O_NONBLOCK);
    options
}

pub fn expand_home(path: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.components().chain(rest.components()).collect(),
        _ => path.to_owned(),
    }
}

pub fn abbreviate(path: &Path, home: Option<&Path>) -> String {
    let home = home.filter(|home| home.parent().is_some());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) if rest.as_os_str().is_empty() => "~".into(),
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}
