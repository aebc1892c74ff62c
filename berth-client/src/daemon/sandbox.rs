//! Recognising an agent's sandbox from inside it, and saying how to get along there.

use std::fs;
use std::path::Path;

use berth_disk::paths::Paths;
use berth_programs::agents::profile::Sandbox;
use berth_programs::agents::{AGENTS, Agent};
use berth_proto::markers::Markers;
use berth_proto::{Code, Error};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

const USE_TOOLS: &str = "In an agent's sandbox, use berth's MCP tools (berth_env, berth_who, \
    berth_claim): they run outside it.";
const START_OUTSIDE: &str = "Any call of them starts the daemon, and so does any berth command \
    outside the sandbox.";

/// Whether this process is inside an agent's sandbox. One that berth does not know by name still
/// shows by keeping an agent from the state directory.
pub fn is_inside(paths: &Paths) -> bool {
    known().is_some() || (markers().agent().is_some() && is_walled_off(&paths.state))
}

/// Whether this process is in a sandbox that ends, with all that was started in it, when the
/// agent's command returns. Only those on Linux do, since they have process ids of their own.
pub fn ends_with_command() -> bool {
    cfg!(target_os = "linux") && known().is_some_and(|sandbox| !sandbox.programs.is_empty())
}

/// Whether writing to a directory, or making it, is forbidden by more than its permissions.
pub fn is_walled_off(directory: &Path) -> bool {
    let mut answers = directory.ancestors().map(|it| access(it, AccessFlags::W_OK));
    let answer = answers.find(|answer| *answer != Err(Errno::ENOENT));
    matches!(answer, Some(Err(Errno::EROFS | Errno::EPERM)))
}

/// What to do where a sandbox keeps a command from the daemon's socket.
pub fn advice() -> String {
    let agents = markers().agent().and_then(|agent| agent.profile().sandbox.as_ref());
    match agents.or_else(known) {
        Some(sandbox) => format!("{USE_TOOLS} {}", sandbox.setting),
        None => USE_TOOLS.into(),
    }
}

/// What to add to a warning that the movers or the shims could not be written.
pub fn writing_advice(paths: &Paths) -> &'static str {
    match is_inside(paths) {
        true => {
            ". berth's hooks write those from outside the sandbox, and `berth doctor` says how to install them"
        }
        false => "",
    }
}

pub fn refuse_to_start() -> Error {
    let why = "no daemon answers, and one that was started inside an agent's sandbox would not see \
               this machine's ports";
    Error::new(Code::Sandboxed, why).hint(format!("{USE_TOOLS} {START_OUTSIDE}"))
}

fn markers() -> Markers {
    Markers::from_environment(std::env::vars_os())
}

fn known() -> Option<&'static Sandbox> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|it| !it.is_empty());
    let arguments = fs::read("/proc/1/cmdline").unwrap_or_default();
    let arguments = String::from_utf8_lossy(&arguments);
    let first = arguments.split('\0').next().and_then(|path| path.rsplit('/').next());
    let encloses = |agent: &'static Agent| {
        agent.profile().sandbox.as_ref().filter(|sandbox| {
            sandbox.variables.iter().any(is_set)
                || first.is_some_and(|name| sandbox.programs.contains(&name))
                || (sandbox.common_variables.iter().any(is_set) && markers().mention(agent))
        })
    };
    AGENTS.iter().find_map(encloses)
}
