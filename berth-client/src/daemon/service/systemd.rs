//! systemd's user units, and how they are loaded.

use super::definition::Definition;
use super::manager::{ManagerCommand, ManagerTask};

pub const DIRECTORY: &str = ".config/systemd/user";
pub const SERVICE: &str = "berthd.service";
pub const SOCKET: &str = "berthd.socket";
const SERVICE_TEMPLATE: &str = include_str!("../../../units/berthd.service");
const SOCKET_TEMPLATE: &str = include_str!("../../../units/berthd.socket");
/// The longest path that fits in a Unix socket's address on Linux.
const SOCKET_ADDRESS_BYTES: usize = 107;

/// The name and text of each unit. The socket unit is left out if its path is too long for systemd
/// to listen on.
pub fn render(definition: &Definition) -> Vec<(&'static str, String)> {
    let is_activated = definition.socket.len() <= SOCKET_ADDRESS_BYTES;
    let fill = |template: &str| -> String {
        let line = |line: &str| match line.split_once('=') {
            Some(("ExecStart", _)) => format!("ExecStart={}\n", command(&definition.program)),
            Some(("Environment", value)) if value.contains("PATH=") => {
                definition.variables.iter().map(|(name, value)| setting(name, value)).collect()
            }
            Some(("ListenStream", _)) => {
                format!("ListenStream={}\n", definition.socket.replace('%', "%%"))
            }
            Some((_, SOCKET)) if !is_activated => String::new(),
            _ => format!("{line}\n"),
        };
        template.lines().map(line).collect()
    };
    let socket = is_activated.then(|| (SOCKET, fill(SOCKET_TEMPLATE)));
    [(SERVICE, fill(SERVICE_TEMPLATE))].into_iter().chain(socket).collect()
}

pub fn setting(name: &str, value: &str) -> String {
    format!("Environment={}\n", quoted(&format!("{name}={value}")))
}

fn command(program: &str) -> String {
    // systemd accepts these characters in an argument, but not in the name of the executable.
    if program.contains(['"', '\'', '\\', '$']) {
        return format!("/usr/bin/env {}", quoted(&program.replace('$', "$$")));
    }
    quoted(program)
}

/// The program that a unit runs: the reverse of [`command`].
pub fn program(unit: &str) -> Option<String> {
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart="))?;
    Some(shlex::split(command)?.pop()?.replace("%%", "%").replace("$$", "$"))
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

/// The `systemctl` commands that carry out `task`. `units` names the units whose files exist.
pub fn commands(task: ManagerTask, units: &[&str]) -> Vec<ManagerCommand> {
    let systemctl = |verb: &str, units: &[&str]| {
        ManagerCommand::new("systemctl", &[&["--user", verb], units].concat())
    };
    match task {
        ManagerTask::Probe | ManagerTask::Forget => vec![systemctl("daemon-reload", &[])],
        ManagerTask::Load => {
            let enable = vec![systemctl("daemon-reload", &[]), systemctl("enable", units)];
            [enable, commands(ManagerTask::Start, units)].concat()
        }
        // Restarting the socket puts its file back, should that have been deleted.
        ManagerTask::Start => {
            vec![systemctl("reset-failed", units).optional(), systemctl("restart", units)]
        }
        ManagerTask::Unload => vec![systemctl("disable", &[&["--now"], units].concat())],
        ManagerTask::IsLoaded => vec![systemctl("is-active", units)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_reads_back_as_written() {
        for path in ["/bin/berthd", r#"/é "a"\n/it's $$x %%h/berthd"#, "/50% #1/berthd"] {
            assert_eq!(program(&format!("ExecStart={}", command(path))).unwrap(), path);
        }
    }

    #[test]
    fn values_are_quoted_and_expand_nothing() {
        assert_eq!(setting("A", r#"/a "b"\%h $c"#), "Environment=\"A=/a \\\"b\\\"\\\\%%h $c\"\n");
        assert_eq!(command("/opt/50% off/berthd"), "\"/opt/50%% off/berthd\"");
        assert_eq!(command("/o'$x/berthd"), "/usr/bin/env \"/o'$$x/berthd\"");
    }
}
