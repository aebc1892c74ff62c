use crate::agents::Agent;
use crate::agents::profile::*;

pub const AGENT: Agent = Agent {
    tool: "copilot",
    markers: &["COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"],
    session: &["COPILOT_AGENT_SESSION_ID"],
    pid: None,
    executables: &["copilot"],
    profile: &Profile { lives_in_editor: true, integration: Some(INTEGRATION), ..Profile::PLAIN },
};

const INTEGRATION: Integration = Integration {
    name: "Copilot CLI",
    home: Home { usual: ".copilot", moved_by: Some(("COPILOT_HOME", "")) },
    hooks_file: "hooks/berth.json",
    project_files: &[".github/hooks/berth.json"],
    layout: Layout::Handlers { command: "bash", timeout: "timeoutSec" },
    // With these spellings of the events, the input has the same keys as other agents'.
    hooks: &[
        Hook::at("SessionStart", Moment::SessionStart),
        Hook::at("SessionEnd", Moment::SessionEnd),
        Hook::at("PostToolUse", Moment::AfterTool),
    ],
    input: Input {
        own_key: Some("tool_result"),
        output: &["/tool_result/text_result_for_llm"],
        ..Input::USUAL
    },
    reply: Reply::Key("additionalContext"),
    variables: Variables::Unreachable,
    off_switch: None,
    approval: None,
    mcp: Some(Step {
        files: &["mcp-config.json"],
        keys: &["mcpServers", "berth"],
        how: "Run `copilot mcp add berth -- berth mcp`.",
    }),
    plugin: Some(Plugin {
        enabling: Step {
            files: &["settings.json"],
            keys: &["enabledPlugins", "berth@*"],
            how: "Run `copilot plugin marketplace add ./` and `copilot plugin install berth@berth`.",
        },
        hooks_file: "plugin/hooks/copilot.json",
    }),
};
