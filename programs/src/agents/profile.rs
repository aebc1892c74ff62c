//! How an agent runs, and how berth is fitted into it.
//!
//! These types serve `berth` and `berthd`, and change whenever an agent does. They are no part of
//! this library's stable interface.

#[derive(Debug, PartialEq, Eq)]
pub struct Profile {
    /// One process runs several people's sessions at once, so it says nothing about which is which.
    pub shares_process: bool,
    /// It runs inside an editor, and has no process of its own below it.
    pub lives_in_editor: bool,
    /// Its hooks get no marker. They learn the session from their input, and tell the daemon.
    pub has_unmarked_hooks: bool,
    pub sandbox: Option<Sandbox>,
    pub integration: Option<Integration>,
}

impl Profile {
    /// An agent that berth knows only by its markers and its program.
    pub const PLAIN: Self = Self {
        shares_process: false,
        lives_in_editor: false,
        has_unmarked_hooks: false,
        sandbox: None,
        integration: None,
    };
}

/// The sandbox in which an agent may run its commands.
#[derive(Debug, PartialEq, Eq)]
pub struct Sandbox {
    /// Any of these says that a process is inside it.
    pub variables: &'static [&'static str],
    /// These say so too, but only beside the agent's markers, because people may have them.
    pub common_variables: &'static [&'static str],
    /// The programs that enclose each command, one of which is pid 1 inside.
    pub programs: &'static [&'static str],
    /// A sentence that names the setting which lets a command reach berth.
    pub setting: &'static str,
}

/// An agent's hooks and settings.
#[derive(Debug, PartialEq, Eq)]
pub struct Integration {
    /// The agent's name as people write it.
    pub name: &'static str,
    pub home: Home,
    /// The file in [`Integration::home`] that `berth hooks install` writes to.
    pub hooks_file: &'static str,
    /// The files in a checkout that may hold hooks too. A later one overrides an earlier one.
    pub project_files: &'static [&'static str],
    pub layout: Layout,
    pub hooks: &'static [Hook],
    pub input: Input,
    pub reply: Reply,
    pub variables: Variables,
    /// The setting that switches every hook off, and the value that does so.
    pub off_switch: Option<(&'static str, bool)>,
    /// What a person must do before the agent runs new hooks.
    pub approval: Option<Step>,
    /// None if the hooks' file adds the MCP tools as well.
    pub mcp: Option<Step>,
    /// The plugin, which brings both the hooks and the MCP tools.
    pub plugin: Option<Plugin>,
}

/// The directory of an agent's settings.
#[derive(Debug, PartialEq, Eq)]
pub struct Home {
    /// Where it is, below the user's home directory.
    pub usual: &'static str,
    /// A variable that moves it, and where it is below that variable's directory.
    pub moved_by: Option<(&'static str, &'static str)>,
}

/// How the file of hooks is laid out.
#[derive(Debug, PartialEq, Eq)]
pub enum Layout {
    /// JSON in which each event lists groups of `{matcher, hooks}`.
    Groups { timeouts_per_second: u32, allows_comments: bool },
    /// JSON with `"version": 1`, in which each event lists its handlers, with these keys.
    Handlers { command: &'static str, timeout: &'static str },
    /// A program that the agent loads, and that runs the hooks. The file is all berth's.
    Script(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hook {
    /// The agent's name for the event.
    pub event: &'static str,
    /// The tools that the hook is for, as the agent's own pattern.
    pub matcher: Option<&'static str>,
    pub moment: Moment,
}

impl Hook {
    pub const fn at(event: &'static str, moment: Moment) -> Self {
        Self { event, matcher: None, moment }
    }

    pub const fn of(self, tools: &'static str) -> Self {
        Self { matcher: Some(tools), ..self }
    }
}

/// What has happened when a hook runs, in terms that hold for every agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    SessionStart,
    SessionEnd,
    /// The person has typed a prompt, which the model has not seen yet.
    Prompt,
    SubagentStart,
    /// One of berth's MCP tools is about to be called.
    BeforeBerthTool,
    /// A shell command is about to start.
    BeforeCommand,
    /// A tool has run. A command that failed may count as one that ran.
    AfterTool,
    AfterFailure,
}

/// Where the facts are in a hook's JSON. Each list holds JSON pointers, best first.
#[derive(Debug, PartialEq, Eq)]
pub struct Input {
    /// A key that only this agent sends. It gives the agent away when it runs another's hooks.
    pub own_key: Option<&'static str>,
    pub session: &'static [&'static str],
    pub directory: &'static [&'static str],
    /// All the text below each of these is the tool's output.
    pub output: &'static [&'static str],
    /// The tools that move a session to another checkout.
    pub moving_tools: &'static [&'static str],
    /// How the line of a command's output starts that lists the pids which it left running. Those
    /// are the session's, although nothing in them says so.
    pub jobs_line: Option<&'static str>,
}

impl Input {
    pub const USUAL: Self = Self {
        own_key: None,
        session: &["/session_id"],
        directory: &["/cwd"],
        output: &["/error", "/tool_response"],
        moving_tools: &[],
        jobs_line: None,
    };
}

/// Where a hook's answer puts text for the model.
#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// In `hookSpecificOutput.additionalContext`.
    Nested,
    /// Under this key, at the top.
    Key(&'static str),
}

/// How a checkout's variables get into the agent's shell.
#[derive(Debug, PartialEq, Eq)]
pub enum Variables {
    /// This variable names a script that the agent runs before each command.
    Script(&'static str),
    /// The hook at [`Moment::BeforeCommand`] answers with them.
    Hook,
    /// Only by rewriting each command, which would defeat the person's rules about commands.
    Unreachable,
}

/// A step in setting an agent up.
#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    /// The files that may show it done, from the agent's home. They are JSON or TOML.
    pub files: &'static [&'static str],
    /// The keys that lead to a value which is there, and not false, once it is done. A key that
    /// ends in `*` is only the start of one.
    pub keys: &'static [&'static str],
    /// A sentence that tells a person how to do it.
    pub how: &'static str,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plugin {
    pub enabling: Step,
    /// The file in this repository that holds its hooks.
    pub hooks_file: &'static str,
}
