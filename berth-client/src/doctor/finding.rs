//! What each check found, and the report that `berth doctor` prints.

use berth_proto::Error;
use berth_proto::text::count;
use serde::Serialize;

use crate::term::render::style::{BAD, COMMAND, DIM, GOOD, WARN};
use crate::term::render::table::{Table, cell, plain};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Something optional is absent.
    Info,
    Warn,
    /// berth cannot do its work.
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Level,
    pub message: String,
    pub fix: Option<String>,
}

/// A check's name. Its findings are made here, so that no problem comes without a fix.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, message: impl Into<String>) -> Finding {
        Finding { check: self.0, status: Level::Ok, message: message.into(), fix: None }
    }

    pub fn info(self, message: impl Into<String>) -> Finding {
        Finding { status: Level::Info, ..self.ok(message) }
    }

    /// Something optional is absent, and this is how to get it.
    pub fn suggest(self, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { fix: Some(fix.into()), ..self.info(message) }
    }

    pub fn warn(self, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Level::Warn, fix: Some(fix.into()), ..self.ok(message) }
    }

    pub fn fail(self, message: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Level::Fail, ..self.warn(message, fix) }
    }

    /// A failure whose fix is the error's own hint, if it has one.
    pub fn error(self, error: &Error, otherwise: &str) -> Finding {
        let hint = error.hint.as_deref().filter(|hint| !hint.contains("berth doctor"));
        self.fail(&error.message, hint.unwrap_or(otherwise))
    }
}

#[derive(Serialize)]
pub struct Checkup {
    /// This is true if no finding stops berth from working.
    pub ok: bool,
    pub findings: Vec<Finding>,
}

impl Checkup {
    pub fn of(findings: Vec<Finding>) -> Self {
        Self { ok: findings.iter().all(|finding| finding.status != Level::Fail), findings }
    }

    /// Without `all`, it shows only the findings that come with something to do.
    pub fn render(&self, all: bool) -> String {
        let mut table = Table::default();
        let shown = Vec::from_iter(self.findings.iter().filter(|it| all || it.fix.is_some()));
        for Finding { check, status, message, fix } in &shown {
            let label = match status {
                Level::Ok => cell(GOOD, "ok"),
                Level::Info => cell(DIM, "info"),
                Level::Warn => cell(WARN, "warn"),
                Level::Fail => cell(BAD, "fail"),
            };
            table.row([label, plain(check), plain(message)]);
            if let Some(fix) = fix {
                table.row([plain(""), plain(""), cell(COMMAND, format!("fix: {fix}"))]);
            }
        }
        let tally = |level| self.findings.iter().filter(|it| it.status == level).count();
        let gap = if shown.is_empty() { "" } else { "\n" };
        table.text(match (tally(Level::Fail), tally(Level::Warn)) {
            (0, 0) => format!("{gap}berth is in order."),
            (0, warnings) => format!("\nberth works, with {}.", count(warnings, "warning")),
            (failures, _) => format!("\nberth cannot work: {}.", count(failures, "failure")),
        });
        table.render()
    }
}
