use std::process::ExitCode;

use berth_proto::ops::{Operation, Release};
use berth_proto::text::list;
use berth_proto::{Error, Port, Result};

use super::{Access, Command};
use crate::context::Context;

/// Give claimed ports back, without stopping any server
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("what").required(true)),
    after_help = "Example:\n  berth release --port 11000\n  berth release --all"
)]
pub struct Args {
    /// Only this port
    #[arg(long, group = "what")]
    port: Option<Port>,

    /// All the ports that you claimed; for an agent, those of this checkout
    #[arg(long, group = "what")]
    all: bool,

    /// Release other owners' ports too; with --all in a checkout, those of that checkout
    /// (human-only)
    #[arg(long)]
    force: bool,
}

impl Args {
    fn request(&self) -> Release {
        Release { port: self.port, all: self.all, force: self.force }
    }
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(self.request().tier())
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let reply = cx.daemon.call(&self.request()).await?;
        cx.out.result(&reply, |reply| match (&reply.released[..], &reply.refused[..]) {
            ([], []) => "Nothing to release.\n".into(),
            ([], _) => String::new(),
            (released, _) => format!("Released {}.\n", list(released)),
        })?;
        if !cx.out.json {
            reply.reasons.iter().for_each(|reason| cx.out.error(&Error::conflict(reason)));
        }
        Ok(if reply.refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
