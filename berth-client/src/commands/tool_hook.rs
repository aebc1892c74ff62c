use std::process::ExitCode;

use berth_programs::agents::profile::Moment;
use berth_proto::Result;
use berth_proto::ops::{Exports, SessionUpdate};
use serde_json::{Value, json};

use super::{Access, Command};
use crate::agents::hooks::advice::{self, ShellCommand};
use crate::agents::hooks::bind_failure::BindFailure;
use crate::agents::hooks::call::{self, Call, Flags};
use crate::agents::hooks::preparing;
use crate::agents::hooks::{briefing, start, variables};
use crate::agents::mcp;
use crate::context::Context;

/// Tool hook: explain a bind failure, and follow an agent between checkouts
///
/// Reads the hook's JSON on stdin, and always exits 0. It never blocks a tool.
#[derive(clap::Args)]
#[command(
    hide = true,
    after_help = "Example:
  echo '{\"hook_event_name\":\"PostToolUseFailure\",\"error\":\"EADDRINUSE :3000\"}' | berth tool-hook"
)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Hook
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        if let Some(call) = Call::receive(cx, &self.flags).map(Call::without_starting) {
            respond(&call).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn respond(call: &Call<'_>) -> Result<()> {
    let Some(moment) = call.event.moment else { return Ok(()) };
    let text = match moment {
        Moment::BeforeBerthTool => {
            return with_cwd(call).map_or(Ok(()), |it| call.replace_arguments(&it));
        }
        Moment::BeforeCommand => return give_variables(call).await,
        Moment::Prompt => start::catch_up(call).await,
        Moment::SubagentStart => whereabouts(call).await,
        Moment::AfterTool if call.event.has_moved() => whereabouts(call).await,
        Moment::AfterTool | Moment::AfterFailure => after_command(call, moment).await,
        Moment::SessionStart | Moment::SessionEnd => None,
    };
    text.map_or(Ok(()), |text| call.tell(moment, &text))
}

async fn give_variables(call: &Call<'_>) -> Result<()> {
    let Some(directory) = call.directory() else { return Ok(()) };
    // The hook runs where the agent was started, whose variables it may have inherited.
    let changes = variables::follow(call.cx, &call.daemon, directory, call.cx.directory()?).await;
    call::reply(json!({ "variables": changes }))
}

async fn whereabouts(call: &Call<'_>) -> Option<String> {
    let checkout = call.briefly(call.daemon.call(&Exports {})).await?.checkout?;
    // There is no time to wait here. The agent's next command does.
    let _ = preparing::start(checkout.worktree.as_ref());
    Some(briefing::moved(&checkout))
}

async fn after_command(call: &Call<'_>, moment: Moment) -> Option<String> {
    let (tool, jobs) = (&call.event.tool, call.event.jobs());
    if !jobs.is_empty() {
        call.in_time(call.daemon.call(&SessionUpdate { jobs, ..SessionUpdate::default() })).await;
    }
    let failure = BindFailure::find(tool.command(), &tool.output)?;
    let attempt = ShellCommand {
        command: tool.command(),
        directory: call.directory(),
        session: call.event.session.as_deref(),
        failed: moment == Moment::AfterFailure,
    };
    call.in_time(advice::after(failure, &attempt, &call.daemon)).await?
}

/// The arguments of a call to one of berth's MCP tools, with `cwd` resolved against the agent's
/// current directory. The bridge cannot do that, because it stays in the directory where the
/// session began.
fn with_cwd(call: &Call) -> Option<Value> {
    let (_, tool) = call.event.tool.name.strip_prefix("mcp__")?.rsplit_once("__")?;
    let here = call.event.directory.as_ref().filter(|_| mcp::is_tool(tool))?;
    let mut arguments = call.event.tool.arguments.as_object()?.clone();
    let cwd = match arguments.get("cwd") {
        None | Some(Value::Null) => here.clone(),
        Some(Value::String(given)) if !given.starts_with(['/', '~']) => here.join(given),
        Some(_) => return None,
    };
    arguments.insert("cwd".into(), cwd.to_str()?.into());
    Some(arguments.into())
}
