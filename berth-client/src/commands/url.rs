use std::process::ExitCode;

use berth_proto::rail::Tier;
use berth_proto::{Name, Port, Result};
use serde::Serialize;

use super::{Access, Command};
use crate::context::Context;
use crate::visit::address::Address;

/// Print the URL of this checkout's server
#[derive(clap::Args)]
#[command(after_help = "Example:\n  curl \"$(berth url api)/health\"\n  berth url --named")]
pub struct Args {
    /// The server's role [default: the directory's role in `apps`, else web]
    role: Option<Name>,

    /// Use the host CHECKOUT.PROJECT.localhost, which keeps this checkout's cookies apart
    #[arg(long)]
    named: bool,
}

#[derive(Serialize)]
pub struct Link {
    pub url: String,
    pub role: Name,
    pub port: Port,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let address = Address::of(self.role, cx).await?;
        let url = if self.named { address.named_url() } else { address.url() };
        cx.out.result(&Link { url, role: address.role, port: address.server.port }, |it| {
            format!("{}\n", it.url)
        })
    }
}
