use crate::agents::Agent;
use crate::agents::profile::*;

pub const AGENT: Agent = Agent {
    tool: "claude-code",
    markers: &["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_PID"],
    session: &["CLAUDE_CODE_SESSION_ID"],
    pid: Some("CLAUDE_PID"),
    executables: &["claude"],
    profile: &Profile { sandbox: Some(SANDBOX), integration: Some(INTEGRATION), ..Profile::PLAIN },
};

const SANDBOX: Sandbox = Sandbox {
    variables: &["SANDBOX_RUNTIME"],
    common_variables: &[],
    programs: &["bwrap"],
    setting: if cfg!(target_os = "macos") {
        "A person can add berth's socket to `sandbox.network.allowUnixSockets`, and set \
         `sandbox.network.allowLocalBinding` to true, in ~/.claude/settings.json."
    } else {
        "A person can set `sandbox.network.allowAllUnixSockets` to true in ~/.claude/settings.json."
    },
};

const INTEGRATION: Integration = Integration {
    name: "Claude Code",
    home: Home { usual: ".claude", moved_by: Some(("CLAUDE_CONFIG_DIR", "")) },
    hooks_file: "settings.json",
    project_files: &[".claude/settings.json", ".claude/settings.local.json"],
    layout: Layout::Groups { timeouts_per_second: 1, allows_comments: false },
    hooks: &[
        Hook::at("SessionStart", Moment::SessionStart),
        Hook::at("SessionEnd", Moment::SessionEnd),
        // A resumed session goes back to its worktree only after SessionStart.
        Hook::at("UserPromptSubmit", Moment::Prompt),
        Hook::at("SubagentStart", Moment::SubagentStart),
        Hook::at("PreToolUse", Moment::BeforeBerthTool).of("mcp__.*berth__berth_.*"),
        Hook::at("PostToolUse", Moment::AfterTool)
            .of("Bash|Read|TaskOutput|EnterWorktree|ExitWorktree"),
        Hook::at("PostToolUseFailure", Moment::AfterFailure).of("Bash"),
    ],
    input: Input { moving_tools: &["EnterWorktree", "ExitWorktree"], ..Input::USUAL },
    reply: Reply::Nested,
    variables: Variables::Script("CLAUDE_ENV_FILE"),
    off_switch: Some(("disableAllHooks", true)),
    approval: None,
    mcp: Some(Step {
        files: &[".claude.json", "../.claude.json"],
        keys: &["mcpServers", "berth"],
        how: "Run `claude mcp add --scope user berth -- berth mcp`.",
    }),
    plugin: Some(Plugin {
        enabling: Step {
            files: &["settings.json"],
            keys: &["enabledPlugins", "berth@*"],
            how: "Run `claude plugin marketplace add ./` and `claude plugin install berth@berth`.",
        },
        hooks_file: "plugin/hooks/hooks.json",
    }),
};
