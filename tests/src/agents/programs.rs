//! How each real agent is set up for berth, and started with no account and no network.

use std::path::Path;

use serde_json::{Value, json};

use super::protocols::Protocol;
use crate::{Actor, Command, Machine, node_modules, workspace, write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    ClaudeCode,
    Codex,
    Gemini,
    OpenCode,
    Copilot,
}

/// A person who has all the agents on `PATH`, with their reporting home turned off.
pub fn person(machine: &Machine) -> Actor<'_> {
    let agents = workspace().join("target/tools/agents");
    assert!(agents.join("installed").exists(), "run .ci/programs/agents first");
    let human = crate::servers::human(machine);
    let [agents, claude] = [agents.join("node_modules"), node_modules()].map(|it| it.join(".bin"));
    let path = format!("{}:{}:{}", human.environment["PATH"], agents.display(), claude.display());
    // Codex and Claude Code run commands in a login shell, whose system profile resets PATH.
    write(
        machine.home.join(".profile"),
        format!("export PATH={}", shlex::try_quote(&path).unwrap()),
    );
    let temporary = machine.home.with_file_name("tmp");
    std::fs::create_dir_all(&temporary).unwrap();
    let switches = [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "COPILOT_OFFLINE",
        "GEMINI_CLI_TRUST_WORKSPACE",
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_MODELS_FETCH",
        // OpenCode would spend a minute trying to fetch its library for plugins.
        "npm_config_offline",
    ];
    let human =
        human.with("PATH", path).with("SHELL", "/bin/bash").with("TMPDIR", temporary.display());
    let human = human.with("npm_config_fetch_retries", 0);
    switches.iter().fold(human, |human, name| human.with(name, true))
}

impl Program {
    /// berth's name for it.
    pub fn tool(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
        }
    }

    pub(super) fn protocol(self) -> Protocol {
        match self {
            Self::ClaudeCode => Protocol::Messages,
            Self::Codex => Protocol::Responses,
            Self::Gemini => Protocol::GenerateContent,
            Self::OpenCode | Self::Copilot => Protocol::ChatCompletions,
        }
    }

    /// Installs the plugin as the manual says. OpenCode's is the file that `berth hooks` writes.
    pub fn add_plugin(self, person: &Actor) {
        let script = match self {
            Self::ClaudeCode => {
                "claude plugin marketplace add ./; claude plugin install berth@berth"
            }
            Self::Codex => "codex plugin marketplace add ./; codex plugin add berth@berth",
            Self::Gemini => "yes | gemini extensions install ./plugin/gemini",
            Self::Copilot => {
                "copilot plugin marketplace add ./; copilot plugin install berth@berth"
            }
            Self::OpenCode => return self.add_hooks(person),
        };
        self.configure(person.machine);
        person.sh(workspace(), &format!("set -e; {script}")).ok();
    }

    /// Installs the hooks, and then runs whatever command berth says is left to do.
    pub fn add_hooks(self, person: &Actor) {
        self.configure(person.machine);
        let (home, install) =
            (&person.machine.home, format!("hooks install --agent {}", self.tool()));
        let said = person.berth(home, &install).at_terminal().ok();
        if let Some((_, rest)) = said.split_once("Run `") {
            person.sh(home, rest.split('`').next().unwrap()).ok();
        }
    }

    /// Writes the settings that it needs to run unattended.
    fn configure(self, machine: &Machine) {
        let (file, text) = match self {
            Self::Gemini => (
                ".gemini/settings.json",
                json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } }).to_string(),
            ),
            // The home is in /tmp, which the sandbox would otherwise leave open to writing.
            Self::Codex => (
                ".codex/config.toml",
                "approval_policy = 'never'\nsandbox_mode = 'workspace-write'\n\
                 check_for_update_on_startup = false\nthread_unload_delay_secs = 1\n\
                 [sandbox_workspace_write]\nnetwork_access = true\nexclude_slash_tmp = true\n"
                    .into(),
            ),
            Self::ClaudeCode | Self::OpenCode | Self::Copilot => return,
        };
        write(machine.home.join(file), text);
    }

    /// The command that runs one session against the model at `url`. Claude Code takes its prompts
    /// from the named pipe `prompts`, and the others have only their first.
    pub(super) fn command<'a>(
        self,
        person: &'a Actor,
        cwd: &Path,
        url: &str,
        prompts: &Path,
    ) -> Command<'a> {
        match self {
            Self::ClaudeCode => person
                .sh(cwd, r#"exec claude "$@" < "$0""#)
                .arg(prompts)
                .args("--print --verbose --input-format stream-json --output-format stream-json")
                .args("--permission-mode dontAsk --allowedTools=Bash,Agent,EnterWorktree")
                .args("--allowedTools=mcp__berth,mcp__plugin_berth_berth")
                .env("ENABLE_TOOL_SEARCH", false)
                .env("ANTHROPIC_BASE_URL", url)
                .env("ANTHROPIC_API_KEY", "unused"),
            Self::Codex => person
                .command(cwd, "codex")
                .args("exec --dangerously-bypass-hook-trust -c model=scripted")
                .args("-c model_provider=scripted -c")
                .arg(format!("model_providers.scripted={}", codex_provider(url)))
                .arg("go"),
            Self::Gemini => person
                .command(cwd, "gemini")
                .args("--yolo --model gemini-2.5-flash --prompt go")
                .env("GOOGLE_GEMINI_BASE_URL", url)
                .env("GEMINI_API_KEY", "unused"),
            Self::OpenCode => {
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible", "models": { "scripted": {} },
                    "options": { "baseURL": url, "apiKey": "unused" },
                });
                let config = json!({
                    "provider": { "local": provider }, "model": "local/scripted", "permission": "allow",
                });
                let command = person.command(cwd, "opencode").args("run go");
                command.env("OPENCODE_CONFIG_CONTENT", config).env("PWD", cwd.display())
            }
            Self::Copilot => person
                .command(cwd, "copilot")
                .args("--allow-all --prompt go")
                .env("COPILOT_PROVIDER_BASE_URL", url)
                .env("COPILOT_PROVIDER_API_KEY", "unused")
                .env("COPILOT_MODEL", "scripted"),
        }
    }

    /// The tool that runs a shell command to its end, with its arguments.
    pub(super) fn shell(self, line: &str) -> (&'static str, Value) {
        let described = json!({ "command": line, "description": "a step" });
        match self {
            Self::ClaudeCode => ("Bash", described),
            Self::Codex => ("exec_command", json!({ "cmd": line, "yield_time_ms": 30_000 })),
            Self::Gemini => ("run_shell_command", described),
            Self::OpenCode | Self::Copilot => ("bash", described),
        }
    }

    /// Like [`Program::shell`], for a server that should outlast the call.
    pub(super) fn background(self, line: &str) -> (&'static str, Value) {
        match self {
            // Its sandbox ends with the command, so the command must go on.
            Self::Codex => ("exec_command", json!({ "cmd": line, "yield_time_ms": 250 })),
            _ => self.shell(&format!("nohup {line} > /dev/null 2>&1 &")),
        }
    }
}

/// An inline TOML table that points Codex at the model at `url`.
pub(super) fn codex_provider(url: &str) -> String {
    format!("{{name='scripted', base_url='{url}', wire_api='responses'}}")
}
