use crate::agents::Agent;
use crate::agents::profile::*;

pub const AGENT: Agent = Agent {
    tool: "gemini",
    markers: &["GEMINI_CLI", "GEMINI_SESSION_ID"],
    // Only hooks get this.
    session: &["GEMINI_SESSION_ID"],
    pid: None,
    executables: &["gemini"],
    profile: &Profile { sandbox: Some(SANDBOX), integration: Some(INTEGRATION), ..Profile::PLAIN },
};

const SANDBOX: Sandbox = Sandbox {
    variables: &[],
    common_variables: &["SANDBOX"],
    programs: &[],
    setting: "That sandbox encloses the MCP tools too, so a person must start Gemini CLI without \
              `--sandbox`.",
};

const INTEGRATION: Integration = Integration {
    name: "Gemini CLI",
    home: Home { usual: ".gemini", moved_by: Some(("GEMINI_CLI_HOME", ".gemini")) },
    hooks_file: "settings.json",
    project_files: &[".gemini/settings.json"],
    layout: Layout::Groups { timeouts_per_second: 1000, allows_comments: true },
    hooks: &[
        Hook::at("SessionStart", Moment::SessionStart),
        Hook::at("SessionEnd", Moment::SessionEnd),
        Hook::at("AfterTool", Moment::AfterTool).of("run_shell_command|read_background_output"),
    ],
    input: Input {
        output: &["/tool_response/llmContent"],
        jobs_line: Some("Background PIDs: "),
        ..Input::USUAL
    },
    reply: Reply::Nested,
    variables: Variables::Unreachable,
    off_switch: Some(("hooksConfig.enabled", false)),
    approval: None,
    mcp: Some(Step {
        files: &["settings.json"],
        keys: &["mcpServers", "berth"],
        how: "Run `gemini mcp add --scope user berth berth mcp`.",
    }),
    plugin: Some(Plugin {
        enabling: Step {
            files: &["extensions/berth/.gemini-extension-install.json"],
            keys: &["source"],
            how: "Run `gemini extensions install ./plugin/gemini`.",
        },
        // Its timeouts are in milliseconds, and the file's name is fixed, so it has a directory.
        hooks_file: "plugin/gemini/hooks/hooks.json",
    }),
};
