//! All of this is from Cursor's documentation. The program itself has not been run.

use crate::agents::Agent;
use crate::agents::profile::*;

pub const AGENT: Agent = Agent {
    tool: "cursor",
    markers: &["CURSOR_AGENT", "CURSOR_CONVERSATION_ID"],
    session: &["CURSOR_CONVERSATION_ID"],
    pid: None,
    executables: &["cursor-agent"],
    profile: &Profile {
        lives_in_editor: true,
        has_unmarked_hooks: true,
        sandbox: Some(SANDBOX),
        integration: Some(INTEGRATION),
        ..Profile::PLAIN
    },
};

const SANDBOX: Sandbox = Sandbox {
    variables: &[],
    common_variables: &[],
    programs: &[],
    setting: "A person can put `berth` on Cursor's list of commands that run outside its sandbox.",
};

const INTEGRATION: Integration = Integration {
    name: "Cursor",
    home: Home { usual: ".cursor", moved_by: None },
    hooks_file: "hooks.json",
    project_files: &[".cursor/hooks.json"],
    layout: Layout::Handlers { command: "command", timeout: "timeout" },
    hooks: &[
        Hook::at("sessionStart", Moment::SessionStart),
        Hook::at("sessionEnd", Moment::SessionEnd),
        Hook::at("postToolUse", Moment::AfterTool).of("Shell"),
        Hook::at("postToolUseFailure", Moment::AfterFailure).of("Shell"),
    ],
    input: Input {
        own_key: Some("conversation_id"),
        session: &["/conversation_id", "/session_id"],
        directory: &["/cwd", "/workspace_roots/0"],
        output: &["/error_message", "/tool_output"],
        ..Input::USUAL
    },
    reply: Reply::Key("additional_context"),
    // The `env` that sessionStart may return is promised only to later hooks.
    variables: Variables::Unreachable,
    off_switch: None,
    approval: None,
    mcp: Some(Step {
        files: &["mcp.json"],
        keys: &["mcpServers", "berth"],
        how: r#"Add "berth": {"command": "berth", "args": ["mcp", "--cwd", "${workspaceFolder}"]} to mcpServers in ~/.cursor/mcp.json."#,
    }),
    plugin: None,
};
