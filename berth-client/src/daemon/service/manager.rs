//! The service managers, and running their programs.

use std::ffi::OsString;
use std::fmt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use berth_proto::error::Cannot;
use berth_proto::text::shorten;
use berth_proto::{Error, Result};
use serde::Serialize;

const COMPLAINT_CHARS: usize = 400;
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
const BUSY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Systemd => "systemd",
            Self::Launchd => "launchd",
        })
    }
}

/// What a manager can be asked to do.
#[derive(Clone, Copy)]
pub enum ManagerTask {
    /// Succeed if the manager is running and can be asked.
    Probe,
    /// Load newly written files, and start the daemon now and at each login.
    Load,
    Start,
    /// Stop the daemon, and do not start it at later logins.
    Unload,
    /// Notice that the service's files are gone.
    Forget,
    /// Succeed if the manager has the service loaded.
    IsLoaded,
}

/// One run of `systemctl` or `launchctl`.
#[derive(Clone)]
pub struct ManagerCommand {
    program: &'static str,
    arguments: Vec<OsString>,
    may_fail: bool,
    /// The exit code with which the manager says that it is not ready yet.
    busy: Option<i32>,
    /// An exit code whose meaning the manager does not explain, and that meaning.
    known: Option<(i32, &'static str)>,
}

impl ManagerCommand {
    pub fn new(program: &'static str, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(Into::into).collect();
        Self { program, arguments, may_fail: false, busy: None, known: None }
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn optional(self) -> Self {
        Self { may_fail: true, ..self }
    }

    pub fn repeated_while(self, busy: i32) -> Self {
        Self { busy: Some(busy), ..self }
    }

    pub fn explaining(self, code: i32, meaning: &'static str) -> Self {
        Self { known: Some((code, meaning)), ..self }
    }

    pub fn run(&self) -> Result<()> {
        let started = Instant::now();
        let output = loop {
            let output =
                Command::new(self.program).args(&self.arguments).stdin(Stdio::null()).output();
            let output = output.cannot(format_args!("run {}", self.program))?;
            if self.busy.is_none()
                || output.status.code() != self.busy
                || started.elapsed() > BUSY_PATIENCE
            {
                break output;
            }
            std::thread::sleep(BUSY_PAUSE);
        };
        if let Some((_, meaning)) =
            self.known.filter(|(code, _)| output.status.code() == Some(*code))
        {
            return Err(Error::failed(meaning));
        }
        if output.status.success() || self.may_fail {
            return Ok(());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(Error::failed(format!(
            "`{} {}` failed ({}): {}",
            self.program,
            self.arguments.join(" ".as_ref()).display(),
            output.status,
            shorten(&complaint.split_whitespace().collect::<Vec<_>>().join(" "), COMPLAINT_CHARS),
        )))
    }
}
