//! The audit log: one JSON line for each decision on something human-only.

use std::path::Path;

use berth_proto::audit::{AuditEntry, Checker, Decision};
use berth_proto::error::Cannot;
use berth_proto::rail::{Reading, Refusal};
use berth_proto::text::shorten;
use berth_proto::{Error, Result};

use crate::journal::Journal;
use crate::paths::Paths;

const ROTATE_AT_BYTES: u64 = 1 << 20;
/// Bounds on a line, so that one request cannot rotate the past away.
const ARGUMENTS: usize = 32;
const FIELD_CHARS: usize = 1100;

/// An attempt that is about to be allowed or refused.
pub struct Attempt<'a> {
    pub by: Checker,
    /// The command, as a refusal names it.
    pub command: &'a str,
    pub argv: &'a [String],
    pub reading: &'a Reading,
    pub pid: Option<u32>,
    pub cwd: Option<&'a Path>,
}

impl Attempt<'_> {
    /// Records that it may go ahead. If that cannot be recorded, it must not.
    pub fn allow(&self, paths: &Paths, reason: &str) -> Result<()> {
        self.record(paths, Decision::Allowed, reason).map_err(|error| {
            error.hint("Nothing was done: a human-only command runs only once it is on record.")
        })
    }

    /// Records the refusal, and returns it for the caller.
    pub fn refuse(&self, paths: &Paths, refusal: &Refusal) -> Error {
        let mut error = refusal.error(self.command);
        if let Err(unrecorded) = self.record(paths, Decision::Refused, &refusal.to_string()) {
            error.message =
                format!("{}. This refusal is not on record: {unrecorded}", error.message);
        }
        error
    }

    fn record(&self, paths: &Paths, decision: Decision, reason: &str) -> Result<()> {
        let bounded = |text: &str| shorten(text, FIELD_CHARS).into_owned();
        let agent = self.reading.agent.as_ref();
        let entry = AuditEntry {
            time: berth_proto::now(),
            decision,
            by: self.by,
            argv: self.argv.iter().take(ARGUMENTS).map(|word| bounded(word)).collect(),
            agent: agent.and_then(|agent| agent.marker).map(Into::into),
            session: agent.and_then(|agent| agent.session.as_deref()).map(bounded),
            stdin_tty: self.reading.stdin_tty,
            stdout_tty: self.reading.stdout_tty,
            overridden: self.reading.overridden,
            pid: self.pid,
            cwd: self.cwd.map(|cwd| cwd.to_string_lossy().into()),
            reason: bounded(reason),
        };
        let action = format!("write the audit log {}", paths.audit_log().display());
        paths.create_state_dir().cannot(&action)?;
        journal(paths).append(&[entry]).and_then(|file| crate::files::sync(&file)).cannot(&action)
    }
}

/// Every entry, oldest first.
pub fn read(paths: &Paths) -> Result<Vec<AuditEntry>> {
    journal(paths).read().cannot(format_args!("read {}", paths.audit_log().display()))
}

fn journal(paths: &Paths) -> Journal {
    Journal { path: paths.audit_log(), rotate_at: ROTATE_AT_BYTES }
}
