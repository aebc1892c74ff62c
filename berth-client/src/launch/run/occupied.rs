//! What `run` does when its port is not free.

use std::time::{Duration, Instant};

use berth_proto::ops::{Env, Launch, Run, RunPort, Who};
use berth_proto::records::PortRecord;
use berth_proto::{Code, Error, Name, Result};

use crate::daemon::Daemon;
use crate::repo::command::Analysis;

/// How long a server that was just told to stop is given to let go of its port.
const DYING: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);

/// Asks for the port again while what is in the way may be this checkout's last server, on its way
/// out. `kill PID; berth run` gets here before that process has closed its socket.
pub async fn outwait(daemon: &Daemon, request: &Run, mut answer: Result<Launch>) -> Result<Launch> {
    let (started, daemon) = (Instant::now(), daemon.clone().quiet());
    while started.elapsed() < DYING && may_pass(&daemon, request, &answer).await {
        tokio::time::sleep(POLL).await;
        answer = daemon.call(request).await;
    }
    answer
}

async fn may_pass(daemon: &Daemon, request: &Run, answer: &Result<Launch>) -> bool {
    let is_passing = async {
        let port = match &request.port {
            RunPort::Role(role) => daemon.call(&Env {}).await.ok()?.checkout.port(role.as_str()),
            _ => daemon.call(&Run { port: RunPort::NoClaim }).await.ok()?.port,
        };
        let record = daemon.call(&Who { port: port? }).await.ok()?;
        // A process that is exiting has a socket but no directory, and then no descriptors either.
        Some(record.ours || record.holders().all(|it| it.cwd.is_none() && it.container.is_none()))
    };
    match answer {
        Ok(launch) => launch.already_up.is_some(),
        Err(error) => error.code == Code::Conflict && is_passing.await == Some(true),
    }
}

/// Refuses to start a second server on the port of this checkout's first.
pub fn already_up(record: &PortRecord, analysis: &Analysis) -> Error {
    let (address, live) = (record.address(), record.live.as_ref());
    let holder = live.map(|it| format!(": {}", it.process())).unwrap_or_default();
    let error =
        Error::conflict(format!("this checkout's server is already up at {address}{holder}"));
    let running = live.and_then(|it| it.holder.as_deref());
    let mut wanted = analysis.servers.iter().filter_map(|server| server.tool);
    let is_same =
        analysis.servers.iter().any(|it| it.tool.is_none() || Some(it.name.as_str()) == running);
    if let Some(tool) = wanted.next().filter(|_| {
        !is_same
            && running.is_some_and(|it| {
                berth_tools::all().any(|tool| tool.name == it && tool.server().is_some())
            })
    }) {
        let own = tool
            .server()
            .map(|server| server.role)
            .filter(|it| Some(*it) != record.role.as_ref().map(Name::as_str));
        return error.hint(format!(
            "{} is another server, and needs a port of its own: `berth run --role {} -- COMMAND`, \
             or --dynamic for any free one.",
            tool.name,
            own.unwrap_or("ROLE")
        ));
    }
    let port = record.port;
    let restart = match (&record.command, record.container.is_some()) {
        (Some(command), _) if record.mine => {
            format!("To restart it, first run `{}`.", command.kill())
        }
        _ if record.left_behind => {
            format!("It was left behind: `berth who {port}` says how to take it over or stop it.")
        }
        (None, false)
            if record.mine && live.is_some_and(|it| it.tool.as_deref() == Some("human")) =>
        {
            format!("To restart it, first run `berth free {port} --tree`.")
        }
        _ => format!("`berth who {port}` says whose it is."),
    };
    error.hint(format!(
        "Use it as it is. {restart}\n`berth run --no-claim -- COMMAND` runs tests or tools against \
         it, and --role or --dynamic starts another server."
    ))
}
