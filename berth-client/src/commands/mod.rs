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
    ($($heading:literal { $($variant:ident $module:ident),* })*) => {
        #[derive(clap::Subcommand)]
        pub enum Commands {
            $($($variant($module::Args),)*)*
        }

        /// Each heading of the help, with the modules of its commands.
        const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module)),*])),*];

        impl Commands {
            /// The definition of the one command with this name.
            pub fn define(name: &str) -> Option<clap::Command> {
                let define = match name.replace('-', "_").as_str() {
                    $($(stringify!($module) => <$module::Args as clap::Args>::augment_args,)*)*
                    _ => return None,
                };
                Some(define(clap::Command::new(name.to_owned())))
            }
        }

        impl Command for Commands {
            fn access(&self) -> Access {
                match self { $($(Self::$variant(args) => args.access(),)*)* }
            }

            fn target(&self) -> Option<&Path> {
                match self { $($(Self::$variant(args) => args.target(),)*)* }
            }

            async fn run(self, cx: &Context) -> Result<ExitCode> {
                match self { $($(Self::$variant(args) => args.run(cx).await,)*)* }
            }
        }
    };
}

commands! {
    "Every day" { Run run, Ls ls, Who who, Check check, Focus focus, Free free }
    "Servers" { Url url, Open open, Logs logs, Wait wait }
    "Checkouts and their data" {
        Data data, Compose compose, Worktrees worktrees, Project project, Scan scan, Tidy tidy
    }
    "Ports for scripts" { Env env, Claim claim, Release release, Adopt adopt }
    "What is happening" { Ui ui, Watch watch, History history, Audit audit }
    "Shells, agents and editors" {
        ShellInit shell_init, Hooks hooks, Mcp mcp, LaunchJson launch_json, Names names,
        Completions completions, Man man
    }
    "berth itself" {
        Doctor doctor, Daemon daemon, Service service, Init init, Compact compact, Version version
    }
    "Hooks that agents run" { Context context, SessionEnd session_end, ToolHook tool_hook }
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
