//! The code that makes a shell's variables follow its directory.

pub mod stamp;
pub mod transition;

use std::path::Path;

use berth_disk::paths::Paths;
use berth_proto::records::Variables;
use berth_proto::text::shell_word;

use self::transition::Step;
use super::movers;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    /// The hook, which runs berth each time that the checkout, the policy or the stamp changes.
    pub fn hook(self, paths: &Paths) -> String {
        let word = |path: &Path| self.word(&path.to_string_lossy());
        let (name, code) = match self {
            Self::Bash => ("bash", concat!(include_str!("hook.sh"), include_str!("hook.bash"))),
            Self::Zsh => ("zsh", concat!(include_str!("hook.sh"), include_str!("hook.zsh"))),
            Self::Fish => ("fish", include_str!("hook.fish")),
        };
        code.replace("@PLUGIN@", movers::PLUGIN)
            .replace("@SHELL@", name)
            .replace("@BERTH@", &word(&paths.link("berth")))
            .replace("@POLICY@", &word(&paths.policy))
            .replace("@STAMP@", &word(&stamp::path(paths)))
    }

    /// Tells the hook that its variables are as new as this stamp.
    pub fn stamped(self, stamp: &str) -> String {
        match self {
            Self::Fish => format!("set -g _berth_stamp {stamp}\n"),
            Self::Bash | Self::Zsh => format!("_berth_stamp={stamp}\n"),
        }
    }

    /// Tells the hook which directories are projects although they have no `.git`.
    pub fn plain_directories(self, directories: &[String]) -> String {
        let words: String = directories.iter().map(|it| format!(" {}", self.word(it))).collect();
        match self {
            Self::Fish => format!("set -g _berth_plain{words}\n"),
            // An empty array is an error under `set -u` in the bash of macOS.
            Self::Bash | Self::Zsh => format!("_berth_plain=(/{words})\n"),
        }
    }

    /// Defines what the hook does to the `applied` variables without starting berth. It lifts and
    /// lowers them around direnv's and mise's hooks, and calling either twice in a row does no
    /// harm. It leaves them behind at the next change of checkout if berth has been uninstalled.
    pub fn functions(self, applied: &Variables) -> String {
        let lines = |steps: Vec<Step>| steps.iter().map(|it| self.line(it)).collect::<String>();
        let (lift, lower) = (lines(transition::lift(applied)), lines(transition::lower(applied)));
        let leave = lines(transition::leave(applied));
        match self {
            Self::Fish => format!(
                "function _berth_lift\nset -q _berth_lifted; and return\n\
                 {lift}set -g _berth_lifted yes\nend\n\
                 function _berth_lower\nset -q _berth_lifted; or return\n\
                 {lower}set -eg _berth_lifted\nend\n\
                 function _berth_leave\n{leave}_berth_forget\nend\n"
            ),
            Self::Bash | Self::Zsh => format!(
                "_berth_lift() {{\n[[ -z $_berth_lifted ]] || return 0\n\
                 {lift}_berth_lifted=yes\n}}\n\
                 _berth_lower() {{\n[[ -n $_berth_lifted ]] || return 0\n\
                 {lower}_berth_lifted=\n}}\n\
                 _berth_leave() {{\n{leave}_berth_forget\n}}\n"
            ),
        }
    }

    /// Prints `text` for the person. The hook discards what `berth` itself writes to stderr.
    pub fn warning(self, text: &str) -> String {
        format!("echo {} >&2\n", self.word(text))
    }

    pub fn line(self, step: &Step) -> String {
        match (self, step) {
            (Self::Fish, Step::Export(name, value)) => {
                format!("set -gx {name} {}\n", self.word(value))
            }
            (Self::Fish, Step::Unset(name)) => format!("set -eg {name}\n"),
            (Self::Fish, Step::Move { from, to, export }) => {
                let scope = if *export { "-gx" } else { "-gu" };
                format!("if set -qg {from}; set {scope} {to} ${from}; set -eg {from}; end\n")
            }
            (_, Step::Export(name, value)) => format!("export {name}={}\n", self.word(value)),
            (_, Step::Unset(name)) => format!("unset {name}\n"),
            (_, Step::Move { from, to, export }) => {
                let verb = if *export { "export " } else { "" };
                format!(
                    "if [[ -n ${{{from}+set}} ]]; then {verb}{to}=\"${from}\"; unset {from}; fi\n"
                )
            }
        }
    }

    fn word(self, text: &str) -> String {
        match self {
            // In fish a backslash is special even inside single quotes.
            Self::Fish => format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")),
            Self::Bash | Self::Zsh => shell_word(text).into(),
        }
    }
}
