use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::Exports;
use serde_json::Value;

use super::{Access, Command};
use crate::agents::hooks::advice::{self, ShellCommand};
use crate::agents::hooks::bind_failure::BindFailure;
use crate::agents::hooks::input::Input;
use crate::agents::hooks::{self, briefing};
use crate::agents::mcp;
use crate::context::Context;

/// Tool hook: explain a bind failure, and follow an agent between checkouts
///
/// Reads the hook's JSON on stdin, and always exits 0. It never blocks a tool.
#[derive(clap::Args)]
#[command(after_help = "Example:
  echo '{\"hook_event_name\":\"PostToolUseFailure\",\"error\":\"EADDRINUSE :3000\"}' | berth tool-hook")]
pub struct Args {}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Hook
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        hooks::briefly(respond(cx)).await
    }
}

async fn respond(cx: &Context) -> Result<()> {
    let input = Input::read();
    let daemon = input.daemon(cx).without_starting();
    let event = input.hook_event_name.as_str();
    let text = match (event, input.tool_name.as_str()) {
        ("PreToolUse", _) => return with_cwd(&input).map_or(Ok(()), |it| hooks::update_input(&it)),
        ("SubagentStart", _) | ("PostToolUse", "EnterWorktree" | "ExitWorktree") => {
            daemon.call(&Exports {}).await?.checkout.as_ref().map(briefing::moved)
        }
        ("PostToolUse" | "PostToolUseFailure", _) => {
            let attempt = ShellCommand {
                command: input.command(),
                directory: input.directory(cx),
                session: input.session_id.as_deref(),
                failed: event != "PostToolUse",
            };
            match BindFailure::find(attempt.command, &input.output()) {
                Some(failure) => advice::after(failure, &attempt, &daemon).await?,
                None => None,
            }
        }
        _ => None,
    };
    text.map_or(Ok(()), |text| hooks::add_context(event, &text))
}

/// The arguments of a call to one of berth's MCP tools, with `cwd` resolved against the agent's
/// current directory. The bridge cannot do that, because it stays in the directory where the
/// session began.
fn with_cwd(input: &Input) -> Option<Value> {
    let (_, tool) = input.tool_name.strip_prefix("mcp__")?.rsplit_once("__")?;
    let here = input.cwd.as_ref().filter(|_| mcp::is_tool(tool))?;
    let mut arguments = input.tool_input.as_object()?.clone();
    let cwd = match arguments.get("cwd") {
        None | Some(Value::Null) => here.clone(),
        Some(Value::String(given)) if !given.starts_with(['/', '~']) => here.join(given),
        Some(_) => return None,
    };
    arguments.insert("cwd".into(), cwd.to_str()?.into());
    Some(arguments.into())
}
