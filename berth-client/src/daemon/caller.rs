//! What this process tells the daemon about itself, and the refusals that need no daemon.

use std::io::{self, IsTerminal};

use berth_disk::audit::Attempt;
use berth_disk::paths::Paths;
use berth_programs::hosts::{EDITOR, HostMark};
use berth_proto::Error;
use berth_proto::audit::Checker;
use berth_proto::markers::Markers;
use berth_proto::rail::{Evidence, OVERRIDE, Refusal};

/// What this process can say about itself.
pub fn evidence() -> Evidence {
    Evidence {
        argv: std::env::args_os().map(|arg| arg.to_string_lossy().into()).collect(),
        cwd: std::env::current_dir().ok().map(|cwd| cwd.to_string_lossy().into()),
        stdin_tty: io::stdin().is_terminal(),
        stdout_tty: io::stdout().is_terminal(),
        markers: Markers::from_environment(std::env::vars_os()),
        overridden: std::env::var_os(OVERRIDE).is_some_and(|value| value == "1"),
        bridge: None,
    }
}

/// Refuses a chat-driven agent that finds no daemon.
pub fn refuse_unlisted(paths: &Paths, evidence: &Evidence) -> Error {
    let why = "this is a chat-driven agent, and no daemon is running to say that it is listed";
    refuse(paths, evidence, &Refusal::Unlisted(why.into()))
}

/// Writes the refusal to the audit log, and returns it as the error to print.
pub fn refuse(paths: &Paths, evidence: &Evidence, refusal: &Refusal) -> Error {
    let attempt = Attempt {
        by: Checker::Client,
        command: &evidence.command(),
        argv: &evidence.argv,
        reading: &evidence.reading(),
        pid: Some(std::process::id()),
        cwd: evidence.cwd.as_ref().map(AsRef::as_ref),
    };
    let mut error = attempt.refuse(paths, refusal);
    let mark = std::env::vars_os().find_map(|(name, value)| HostMark::of(&name, &value));
    let host = mark.map(|mark| mark.host).filter(|host| *host != EDITOR);
    if let (Refusal::Agent(_), Some(host), Some(hint)) = (refusal, host, &mut error.hint) {
        *hint += &format!(
            " This runs in {host}, which hands on the markers of whoever started it. If an agent \
             did, berth cannot tell a person from that agent, so use a terminal outside {host}."
        );
    }
    error
}
