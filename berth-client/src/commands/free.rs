use berth_proto::Port;
use berth_proto::ops::{Free, Freed};
use berth_proto::paths::Paths;

use super::OneRequest;
use crate::term::render::style::{GOOD, PLAIN, paint};

/// Stop the processes that listen on a port (human-only)
///
/// Sends SIGTERM, watches the port for 3 seconds, and exits 0 only if it is then free. Never
/// signals another user's process, a container's forwarder, an agent, or your shell.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth free 3000")]
pub struct Args {
    /// A number, HOST:PORT or a URL
    port: Port,

    /// Follow with SIGKILL, and spare neither a live agent's server nor unrelated holders
    /// (human-only)
    #[arg(long)]
    force: bool,
}

impl OneRequest for Args {
    type Request = Free;

    fn request(&self) -> Free {
        Free { port: self.port, force: self.force }
    }

    fn render(&self, freed: &Freed, _: &Paths) -> String {
        let sent = freed.signalled.iter().map(|it| {
            format!("Sent {} to {} (pid {}).\n", it.signal, paint(PLAIN, &it.name), it.pid)
        });
        let already = if freed.signalled.is_empty() { "already " } else { "" };
        let outcome = paint(GOOD, format!("{} is {already}free.", freed.port));
        format!("{}{outcome}\n", sent.collect::<String>())
    }
}
