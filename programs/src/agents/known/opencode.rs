use crate::agents::Agent;
use crate::agents::profile::*;

pub const AGENT: Agent = Agent {
    tool: "opencode",
    markers: &["OPENCODE", "OPENCODE_PID"],
    session: &[],
    pid: Some("OPENCODE_PID"),
    executables: &["opencode"],
    profile: &Profile { integration: Some(INTEGRATION), ..Profile::PLAIN },
};

const INTEGRATION: Integration = Integration {
    name: "OpenCode",
    home: Home { usual: ".config/opencode", moved_by: Some(("XDG_CONFIG_HOME", "opencode")) },
    hooks_file: "plugins/berth.js",
    project_files: &[".opencode/plugins/berth.js"],
    layout: Layout::Script(include_str!("opencode.js")),
    // These are the events that the script sends.
    hooks: &[
        Hook::at("session.start", Moment::SessionStart),
        Hook::at("shell.env", Moment::BeforeCommand),
        Hook::at("tool.execute.after", Moment::AfterTool),
    ],
    input: Input::USUAL,
    reply: Reply::Key("context"),
    variables: Variables::Hook,
    off_switch: None,
    approval: None,
    mcp: None,
    plugin: None,
};
