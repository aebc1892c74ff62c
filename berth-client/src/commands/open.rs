use std::process::ExitCode;

use berth_disk::paths::profile_name;
use berth_proto::ops::Who;
use berth_proto::rail::Tier;
use berth_proto::{Error, Name, Result};

use super::url::Link;
use super::{Access, Command};
use crate::context::Context;
use crate::term::output;
use crate::visit::address::Address;
use crate::visit::browser;

/// Open this checkout's server in a browser
///
/// Uses the program in BROWSER if that is set.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth open\n  berth open docs --profile")]
pub struct Args {
    /// The server's role [default: the directory's role in `apps`, else web]
    role: Option<Name>,

    /// Use the host CHECKOUT.PROJECT.localhost, which keeps this checkout's cookies apart
    #[arg(long, conflicts_with = "profile")]
    named: bool,

    /// Use a browser profile that is this checkout's alone. In that browser the hardcoded
    /// ports lead to this checkout, whatever the focus is
    #[arg(long)]
    profile: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let address = Address::of(self.role, cx).await?;
        let server = &address.server;
        if server.live.is_none() {
            output::warn(&format!("nothing listens on {} yet", server.port));
        }
        let mut url = if self.named { address.named_url() } else { address.url() };
        if self.profile {
            // The page's own links and its OAuth callback name the usual port.
            if let Some(number) = server.moved_from
                && cx.daemon.call(&Who { port: number }).await?.switchboard
            {
                url = number.url();
            }
            let profile = cx.paths.profile(&profile_name(&address.project, &address.checkout));
            let profile =
                profile.ok_or_else(|| Error::failed("there is no home directory for a profile"))?;
            browser::open_in_profile(&url, &profile)?;
        } else {
            browser::open(&url)?;
        }
        cx.out.result(&Link { url, role: address.role, port: address.server.port }, |it| {
            format!("Opened {}\n", it.url)
        })
    }
}
