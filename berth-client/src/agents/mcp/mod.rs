//! The MCP bridge: six tools, each one request to the daemon. Only this module knows `rmcp`.

mod answers;
mod stdio;
mod tools;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_disk::files;
use berth_disk::git::GitCheckout;
use berth_disk::paths::expand_home;
use berth_proto::error::Cannot;
use berth_proto::ops::{Authorize, SessionUpdate};
use berth_proto::rail::{Bridge, Tier};
use berth_proto::text::excerpt;
use berth_proto::{Code, Error, Result, wire};
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use self::answers::ToolResult;
use self::tools::ToolCall;
pub use self::tools::is_tool;
use crate::context::Context;
use crate::daemon::Daemon;

const INSTRUCTIONS: &str = "berth gives each checkout its own localhost and knows who holds any \
    port. Start servers and tests in a shell with `berth run -- COMMAND`, on the repository's own \
    port numbers. Where that cannot run, get a port from berth_env or berth_claim. \
    When an address is already in use, call berth_who. Never kill a \
    process that is not yours (`mine` is false): use another port, or ask the user.";
const PASS_CWD: &str = "Pass the absolute path of your working directory as cwd.";
/// How long the bridge waits to hear whether it may list its tools. The wait is short because the
/// agent's host cannot start its session until then.
const LISTING_WAIT: Duration = Duration::from_secs(2);

struct McpServer {
    daemon: Daemon,
    /// Where the bridge was started. It is `None` if that was deleted.
    directory: Option<PathBuf>,
    /// Copilot CLI starts a plugin's server in the plugin's directory, which no call is about.
    is_in_plugin: bool,
    home: Option<PathBuf>,
    gives_instructions: bool,
}

/// Serves until stdin ends.
pub async fn serve(cx: &Context) -> Result<()> {
    let daemon = cx.daemon.clone().quiet().bridging(Bridge::default());
    let plugin = std::env::var_os("CLAUDE_PLUGIN_ROOT");
    let is_plugins = |(plugin, here): (OsString, &Path)| files::is_same(plugin.as_ref(), here);
    let server = McpServer {
        is_in_plugin: plugin.zip(cx.directory().ok()).is_some_and(is_plugins),
        gives_instructions: !is_chat_driven(&daemon) || is_permitted(&daemon).await,
        directory: cx.directory().ok().map(Into::into),
        home: cx.paths.home.clone(),
        daemon,
    };
    match server.serve(stdio::open()).await {
        Ok(running) => running.waiting().await.map(drop).cannot("serve MCP"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).cannot("begin the MCP session"),
    }
}

fn is_chat_driven(daemon: &Daemon) -> bool {
    daemon.evidence().markers.chat_mark().is_some()
}

/// Whether the caller may see the tools. If the daemon cannot be asked, a chat-driven agent may
/// not, because only the daemon knows which of those are listed. Anyone else may, and learns what
/// is wrong on calling one.
async fn is_permitted(daemon: &Daemon) -> bool {
    match daemon.clone().within(LISTING_WAIT).call(&Authorize { tier: Tier::Open }).await {
        Ok(_) => true,
        Err(error) => error.code != Code::NotPermitted && !is_chat_driven(daemon),
    }
}

impl McpServer {
    /// Takes `cwd`, which every tool has, out of the arguments.
    async fn directory(&self, arguments: &mut JsonObject) -> Result<PathBuf> {
        let given = match arguments.remove("cwd") {
            None | Some(Value::Null) => PathBuf::new(),
            Some(Value::String(cwd)) => expand_home(Path::new(&cwd), self.home.as_deref()),
            Some(_) => return Err(Error::invalid("cwd: expected a string")),
        };
        let path =
            if given.is_absolute() { given } else { self.usual_directory().await?.join(given) };
        self.daemon.reach(&path).await?;
        path.canonicalize().ok().filter(|path| path.is_dir()).ok_or_else(|| {
            Error::invalid(format!("`{}` is not a directory", excerpt(&path.to_string_lossy())))
                .hint(PASS_CWD)
        })
    }

    /// The directory that a call without `cwd` is about.
    async fn usual_directory(&self) -> Result<PathBuf> {
        if !self.is_in_plugin {
            return Ok(self.directory.clone().unwrap_or_default());
        }
        let agents = self.daemon.call(&SessionUpdate::default()).await?.directory;
        agents.map(Into::into).ok_or_else(|| {
            Error::invalid("berth cannot tell which directory you work in").hint(PASS_CWD)
        })
    }

    async fn answer(&self, tool: &str, mut arguments: JsonObject, bridge: Bridge) -> ToolResult {
        let directory = match self.directory(&mut arguments).await {
            Ok(directory) => directory,
            Err(error) => return error.into(),
        };
        let daemon = self.daemon.clone().bridging(bridge).about(&directory);
        let root = GitCheckout::around(&directory).map_or(directory, |checkout| checkout.root);
        let root = root.to_string_lossy();
        let answer =
            async { answers::ask(ToolCall::parse(tool, arguments)?, &daemon, &root).await };
        answer.await.unwrap_or_else(ToolResult::from).with("forCheckout", json!(root))
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("berth", wire::version()));
        if self.gives_instructions { info.with_instructions(INSTRUCTIONS) } else { info }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = if is_permitted(&self.daemon).await { tools::all() } else { Vec::new() };
        let list = ListToolsResult::with_all_items(tools);
        // Whether a caller sees any tools depends on who it is, so the list must not be cached.
        Ok(match context.protocol_version() {
            Some(version) if version >= ProtocolVersion::V_2026_07_28 => {
                list.with_ttl_ms(0).with_cache_scope(CacheScope::Private)
            }
            _ => list,
        })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !is_tool(&request.name) {
            let why = format!("no tool is named `{}`", excerpt(&request.name));
            return Err(ErrorData::invalid_params(why, None));
        }
        let thread_id = context.meta.get("threadId").and_then(Value::as_str).map(Into::into);
        let arguments = request.arguments.unwrap_or_default();
        let answer = self.answer(&request.name, arguments, Bridge { thread_id }).await;
        let result = if answer.failed {
            CallToolResult::structured_error
        } else {
            CallToolResult::structured
        };
        Ok(result(answer.body).into())
    }
}
