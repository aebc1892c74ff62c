use std::net::Ipv4Addr;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use axum::Json;
use axum::routing::get;
use berth_disk::paths::Paths;
use berth_proto::error::Cannot;
use berth_proto::ops::{ShowPolicy, Who};
use berth_proto::rail::Tier;
use berth_proto::records::{Holder, PortRecord};
use berth_proto::text::list;
use berth_proto::{Error, Port, Result};
use serde::Serialize;
use tokio::net::TcpListener;

use super::{Access, Command};
use crate::context::Context;
use crate::dashboard::{self, Address};
use crate::doctor;
use crate::term::output;
use crate::visit::browser;

const ANOTHER_PORT: &str = "Choose another port with `berth ui --port N`.";

/// Serve a live, read-only dashboard on 127.0.0.1, until interrupted
///
/// Prints its URL, which holds a token that is new on each start.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth ui --open")]
pub struct Args {
    /// Listen on this port [default: the policy's base, usually 10000]
    #[arg(long, value_name = "N")]
    port: Option<Port>,

    /// Open it in the default browser
    #[arg(long)]
    open: bool,
}

#[derive(Serialize)]
struct Serving {
    url: String,
    port: Port,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(Tier::Console)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let port = match self.port {
            Some(port) => port,
            None => i64::from(cx.daemon.call(&ShowPolicy {}).await?.base).try_into()?,
        };
        let listener = listen(port, cx).await?;
        let address = Address::new(port);
        let serving = Serving { url: address.url(), port };
        cx.out.result(&serving, |serving| format!("{}\n", serving.url))?;
        output::note("serving the dashboard; Ctrl-C stops");
        if self.open {
            open_in_browser(serving.url, cx.paths.clone());
        }
        let onlooker = Arc::new(onlooker(cx)?);
        let examined = onlooker.clone();
        let checkup = get(|| async move { Json(doctor::examine(&examined).await) });
        let router = dashboard::router(address, &onlooker, checkup);
        axum::serve(listener, router).await.cannot("serve")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The context of the page's requests. An open page must not undo a person's `berth daemon stop`,
/// so it never starts a daemon. It is in `/` because it shows the whole machine and not one
/// checkout.
fn onlooker(cx: &Context) -> Result<Context> {
    let mut onlooker = Context::new(Some(Path::new("/")), None, cx.out)?;
    onlooker.daemon = onlooker.daemon.without_starting().quiet();
    Ok(onlooker)
}

/// Listens on `port` if the daemon says that nothing holds it. A bind alone would not tell, because
/// it can succeed beside a container's port or a listener on another address.
async fn listen(port: Port, cx: &Context) -> Result<TcpListener> {
    let record = cx.daemon.call(&Who { port }).await?;
    if record.live.is_some() {
        return Err(busy(&record));
    }
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port.get())).await;
    bound.cannot(format_args!("listen on 127.0.0.1:{port}")).map_err(|it| it.hint(ANOTHER_PORT))
}

fn busy(record: &PortRecord) -> Error {
    let describe = |holder: &Holder| match holder.owner() {
        Some(owner) if holder.adopted => format!("{}, adopted by {owner}", holder.process()),
        Some(owner) => format!("{}, started by {owner}", holder.process()),
        None => holder.process(),
    };
    let holders = list(record.holders().map(describe));
    let error = Error::conflict(format!("port {} is held by {holders}", record.port));
    if !record.switchboard && record.holders().any(|it| it.holder.as_deref() == Some("berth")) {
        error.hint(format!("That is a dashboard: open the URL that it printed.\n{ANOTHER_PORT}"))
    } else {
        error.hint(ANOTHER_PORT)
    }
}

/// Opens `url` from a thread of its own, so that the page is served meanwhile.
fn open_in_browser(url: String, paths: Paths) {
    std::thread::spawn(move || {
        if let Err(error) = browser::open_secret(&url, &paths) {
            output::warn(&format!("{error}; open the URL yourself"));
        }
    });
}
