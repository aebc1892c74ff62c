use crate::agents::Agent;
use crate::agents::profile::*;

pub const AGENT: Agent = Agent {
    tool: "codex",
    markers: &[
        "CODEX_CI",
        "CODEX_THREAD_ID",
        "CODEX_SESSION_ID",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
    ],
    session: &["CODEX_THREAD_ID", "CODEX_SESSION_ID"],
    pid: None,
    executables: &["codex"],
    profile: &Profile {
        // Every terminal's commands, hooks and MCP servers run under one `codex app-server`.
        shares_process: true,
        has_unmarked_hooks: true,
        sandbox: Some(SANDBOX),
        integration: Some(INTEGRATION),
        ..Profile::PLAIN
    },
};

const SANDBOX: Sandbox = Sandbox {
    // On Linux neither is set once the network is allowed.
    variables: &["CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"],
    common_variables: &[],
    programs: &["codex-linux-sandbox"],
    setting: "A person can set `network_access = true` under `[sandbox_workspace_write]` in \
              ~/.codex/config.toml.",
};

const INTEGRATION: Integration = Integration {
    name: "Codex",
    home: Home { usual: ".codex", moved_by: Some(("CODEX_HOME", "")) },
    hooks_file: "hooks.json",
    project_files: &[".codex/hooks.json"],
    layout: Layout::Groups { timeouts_per_second: 1, allows_comments: false },
    // A hook that changes a tool's arguments must also approve the call, so there is none before
    // berth's tools. Each session has an MCP server of its own, in its own directory.
    hooks: &[
        Hook::at("SessionStart", Moment::SessionStart),
        Hook::at("SessionEnd", Moment::SessionEnd),
        Hook::at("PostToolUse", Moment::AfterTool).of("Bash"),
    ],
    input: Input { own_key: Some("turn_id"), ..Input::USUAL },
    reply: Reply::Nested,
    variables: Variables::Unreachable,
    off_switch: None,
    approval: Some(Step {
        files: &["config.toml"],
        keys: &["hooks", "state"],
        how: "Start `codex`, and trust berth's hooks when it asks.",
    }),
    mcp: Some(Step {
        files: &["config.toml"],
        keys: &["mcp_servers", "berth"],
        how: "Run `codex mcp add berth -- berth mcp`.",
    }),
    plugin: Some(Plugin {
        enabling: Step {
            files: &["config.toml"],
            keys: &["plugins", "berth@*", "enabled"],
            how: "Run `codex plugin marketplace add ./` and `codex plugin add berth@berth`.",
        },
        hooks_file: "plugin/hooks/codex.json",
    }),
};
