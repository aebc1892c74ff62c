use std::process::ExitCode;

use berth_proto::limits::DYNAMIC_PORTS;
use berth_proto::ops::{Claim, Operation};
use berth_proto::{Name, Note, Port, Result};

use super::{Access, Command};
use crate::context::Context;
use crate::worktree::{self, Prepared};

/// Take ports for a script, and print them one a line
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("what").required(true)),
    after_help = "Example:\n  PORT=$(berth claim --role web)\n  berth claim --dynamic 2 --note 'integration tests'"
)]
pub struct Args {
    /// This checkout's port for a role, such as web, api or db
    #[arg(long, group = "what")]
    role: Option<Name>,

    /// This checkout's port for a named extra, added to the project if it is new
    #[arg(long, group = "what", value_name = "NAME")]
    extra: Option<Name>,

    /// N spare ports, for a short time
    #[arg(long, group = "what", value_name = "N", value_parser = count())]
    dynamic: Option<u32>,

    /// One of this checkout's ports, one that its project hardcodes, or a spare one
    #[arg(long, group = "what")]
    port: Option<Port>,

    /// What it is for
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,

    /// Take it from another owner (human-only)
    #[arg(long)]
    force: bool,
}

impl Command for Args {
    /// A new extra is a write to the project's table, which may need a higher tier. Only the daemon
    /// knows whether an extra is new, so that check is left to its gate.
    fn access(&self) -> Access {
        Access::Request(Claim { force: self.force, ..Claim::default() }.tier())
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { role, extra, dynamic, port, note, force } = self;
        let reply = cx.daemon.call(&Claim { role, extra, dynamic, port, note, force }).await?;
        worktree::prepare(cx).await.inspect(Prepared::print);
        cx.out.result(&reply, |reply| {
            reply.claimed.iter().map(|lease| format!("{}\n", lease.port)).collect()
        })
    }
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(DYNAMIC_PORTS))
}
