use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode, Stdio};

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
use crate::term::output;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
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
            open_in_browser(serving.url);
        }
        axum::serve(listener, dashboard::router(address, cx)).await.cannot("serve")?;
        Ok(ExitCode::SUCCESS)
    }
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
    let describe = |holder: &Holder| match holder.started_by() {
        Some(owner) => format!("{}, started by {owner}", holder.process()),
        None => holder.process(),
    };
    let holders = list(record.holders().map(describe));
    let error = Error::conflict(format!("port {} is held by {holders}", record.port));
    if record.holders().any(|it| it.holder.as_deref() == Some("berth")) {
        error.hint(format!("That is a dashboard: open the URL that it printed.\n{ANOTHER_PORT}"))
    } else {
        error.hint(ANOTHER_PORT)
    }
}

/// Opens `url` from a thread and a process group of its own. The opener may run for as long as the
/// browser does, and Ctrl-C in this terminal must not end the browser.
fn open_in_browser(url: String) {
    std::thread::spawn(move || {
        let mut opener = process::Command::new(OPENER);
        opener.arg(url).process_group(0);
        opener.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let cause = match opener.status() {
            Ok(status) if status.success() => return,
            Ok(status) => status.to_string(),
            Err(cause) => cause.to_string(),
        };
        output::warn(&format!("cannot open a browser ({OPENER}: {cause}); open the URL yourself"));
    });
}
