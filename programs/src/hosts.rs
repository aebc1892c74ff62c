//! The variables with which shared hosts, such as tmux, mark all that they start.

use std::ffi::OsStr;

/// Each host's name, and its variable.
const MARKS: [(&str, &str); 5] = [
    ("tmux", "TMUX"),
    ("screen", "STY"),
    ("zellij", "ZELLIJ_SESSION_NAME"),
    ("pm2", "pm_id"),
    (EDITOR, "VSCODE_GIT_IPC_HANDLE"),
];
/// The name that stands for VS Code and its forks.
pub const EDITOR: &str = "an editor";

/// A sign that a process was started in a shared host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostMark {
    pub host: &'static str,
    /// The host's own process, if the variable names it.
    pub pid: Option<u32>,
    /// The variable's value, which tells one such host from another.
    value: String,
}

impl HostMark {
    /// The mark that this variable is, if it is one.
    pub fn of(name: &OsStr, value: &OsStr) -> Option<Self> {
        let (host, _) = MARKS.into_iter().find(|(_, variable)| name == *variable)?;
        let value = value.to_string_lossy().into_owned();
        let pid = match host {
            "tmux" => value.rsplit(',').nth(1),
            "screen" => value.split('.').next(),
            _ => None,
        };
        let pid = pid.and_then(|pid| pid.parse().ok());
        (!value.is_empty()).then_some(Self { host, pid, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tmux_and_screen_name_their_process() {
        let pid =
            |name: &str, value: &str| HostMark::of(name.as_ref(), value.as_ref()).map(|it| it.pid);
        assert_eq!(pid("TMUX", "/tmp/a,b/default,4021,0"), Some(Some(4021)));
        assert_eq!(pid("STY", "77.pts-0.laptop"), Some(Some(77)));
        assert_eq!(pid("pm_id", "3"), Some(None));
        assert_eq!([pid("TMUX", ""), pid("TMUX_PANE", "%1")], [None, None]);
    }
}
