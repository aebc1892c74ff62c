//! The command table. Each command is a module with its arguments, its access and its work.

mod adopt;
mod audit;
mod check;
mod claim;
pub mod cli;
mod compact;
mod completions;
mod compose;
mod context;
mod daemon;
mod data;
mod doctor;
mod env;
mod focus;
mod free;
#[cfg(test)]
mod help_tests;
mod history;
mod hooks;
mod init;
mod launch_json;
mod logs;
mod ls;
mod man;
mod mcp;
mod names;
mod open;
mod project;
pub mod rail;
mod release;
mod request;
mod run;
mod scan;
mod service;
mod session_end;
mod shell_init;
mod tidy;
mod tool_hook;
mod ui;
mod url;
mod version;
mod wait;
mod watch;
mod who;
mod worktrees;

use std::path::Path;
use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;

use self::request::OneRequest;
use crate::context::Context;

/// How the human-only rail checks a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// The command acts through a request of this tier, which the daemon's gate checks again.
    Request(Tier),
    /// The command acts by itself, so `main` asks the daemon's gate first.
    Local(Tier),
    /// The command is a hook that an agent's host runs. It exits 0 whatever happens, and the gate
    /// checks each of its requests.
    Hook,
}

pub trait Command {
    fn access(&self) -> Access;

    /// The directory that the command is about, when one of its arguments names it.
    fn target(&self) -> Option<&Path> {
        None
    }

    async fn run(self, cx: &Context) -> Result<ExitCode>;
}

macro_rules! commands {
    ($($variant:ident $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Commands {
            $($variant($module::Args),)*
        }

        impl Commands {
            /// The definition of the one command with this name.
            pub fn define(name: &str) -> Option<clap::Command> {
                let define = match name.replace('-', "_").as_str() {
                    $(stringify!($module) => <$module::Args as clap::Args>::augment_args,)*
                    _ => return None,
                };
                Some(define(clap::Command::new(name.to_owned())))
            }
        }

        impl Command for Commands {
            fn access(&self) -> Access {
                match self { $(Self::$variant(args) => args.access(),)* }
            }

            fn target(&self) -> Option<&Path> {
                match self { $(Self::$variant(args) => args.target(),)* }
            }

            async fn run(self, cx: &Context) -> Result<ExitCode> {
                match self { $(Self::$variant(args) => args.run(cx).await,)* }
            }
        }
    };
}

commands! {
    Check check,
    Ls ls,
    Who who,
    Env env,
    Run run,
    Wait wait,
    Logs logs,
    Compose compose,
    Data data,
    Url url,
    Open open,
    Focus focus,
    Claim claim,
    Release release,
    Adopt adopt,
    Free free,
    Tidy tidy,
    Init init,
    Project project,
    Worktrees worktrees,
    Scan scan,
    Ui ui,
    Watch watch,
    History history,
    Audit audit,
    Names names,
    LaunchJson launch_json,
    ShellInit shell_init,
    Hooks hooks,
    Mcp mcp,
    Context context,
    SessionEnd session_end,
    ToolHook tool_hook,
    Daemon daemon,
    Service service,
    Compact compact,
    Doctor doctor,
    Completions completions,
    Man man,
    Version version,
}

impl Commands {
    /// Whether the command may read files in its directory. The others only ask the daemon or see
    /// to this themselves, and so still work where a mount has stalled.
    pub fn reads_checkout(&self) -> bool {
        use Commands::*;
        let asks = matches!(self, Check(_) | Ls(_) | Who(_) | Claim(_) | Release(_) | Worktrees(_));
        let follows = matches!(self, History(_) | Audit(_) | Watch(_));
        let serves_agents = matches!(self, Mcp(_) | Context(_) | SessionEnd(_) | ToolHook(_));
        let tends = matches!(self, Daemon(_) | Service(_) | Compact(_) | Doctor(_));
        !(asks || follows || serves_agents || tends || matches!(self, Completions(_) | Version(_)))
    }
}
