//! Starting in the background, with nothing of the caller's.
//!
//! An inherited descriptor would hang `$(berth env)`, an inherited directory would keep a
//! worktree busy, and an inherited marker would make the daemon look like an agent.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::RawFd;
use std::process::{Command, Stdio};

use berth_disk::paths::Paths;
use berth_proto::error::{Cannot, ErrorBody};
use berth_proto::wire::ACTOR_LISTS;
use berth_proto::{Code, Error, Result};

use crate::observe::{Host, lineage};

const READY: &str = "ready";
const KEPT_VARIABLES: [&str; 9] = [
    "HOME",
    "PATH",
    "BERTH_LOG",
    crate::keeper::IDLE_VARIABLE,
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    // These are for finding the container engines of this user.
    "XDG_RUNTIME_DIR",
    "TMPDIR",
];

/// A chat-driven agent could otherwise start a daemon whose lists admit it.
pub fn refuse_chat_actors() -> Result<()> {
    let lineage = lineage::read(&Host::default(), std::process::id());
    match lineage.markers().find_map(|markers| markers.chat_mark()) {
        Some(mark) => Err(Error::new(
            Code::NotPermitted,
            format!("a chat-driven agent may not start the daemon ({mark} is set)"),
        )),
        None => Ok(()),
    }
}

/// Starts the daemon, and returns once it is ready or has said why it is not.
pub fn spawn(paths: &Paths) -> Result<()> {
    close_inherited_descriptors().cannot("close inherited descriptors")?;
    let kept = KEPT_VARIABLES.iter().chain(&ACTOR_LISTS);
    let mut child = Command::new(std::env::current_exe().cannot("find berthd")?)
        .arg("--detached")
        .env_clear()
        .envs(kept.filter_map(|name| Some((name, std::env::var_os(name)?))))
        .env("BERTH_STATE_DIR", &paths.state)
        .env("BERTH_POLICY", &paths.policy)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .cannot("start berthd")?;
    let said = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    let said = said.unwrap_or_default();
    if said == READY {
        return Ok(());
    }
    let status = child.wait().cannot("wait for berthd")?;
    Err(serde_json::from_str(&said).map_or_else(
        |_| {
            Error::failed(format!("berthd ended with {status}"))
                .hint(format!("See {}.", paths.daemon_log().display()))
        },
        |ErrorBody { error }| error,
    ))
}

fn close_inherited_descriptors() -> io::Result<()> {
    let names = fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // The one that listed them is closed already.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

pub fn report_ready() -> Result<()> {
    // Whoever was waiting may have been interrupted, which is no reason to stop.
    let _ = writeln!(io::stdout(), "{READY}");
    let null = File::options().write(true).open("/dev/null").cannot("open /dev/null")?;
    nix::unistd::dup2_stdout(null).cannot("let go of stdout")
}

pub fn report_failure(error: Error) {
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(ErrorBody { error }));
}
