//! `berth doctor`: each check gathers its facts and says what it found.

mod agents;
mod daemon;
mod facts;
mod files;
mod finding;
mod isolation;
mod tools;

use std::time::Duration;

use berth_proto::diagnosis::Diagnosis;
use berth_proto::error::Cannot;
use berth_proto::ops::Status;
use berth_proto::{Result, wire};

use self::finding::Checkup;
use crate::context::Context;
use crate::daemon::berthd;

const PATIENCE: Duration = Duration::from_secs(5);

pub async fn examine(cx: &Context) -> Checkup {
    // The permissions are read first, because a daemon that starts puts them right.
    let permissions = files::check(&cx.paths);
    let diagnosis = tokio::task::spawn_blocking(diagnose);
    let status = cx.daemon.clone().quiet().within(PATIENCE).call(&Status {}).await;
    let reached = cx.reach().await;
    let diagnosis = diagnosis.await.cannot("wait for berthd's diagnosis").flatten();

    let (running, known) = (status.as_ref().ok(), diagnosis.as_ref().ok());
    let policy = known.and_then(|diagnosis| diagnosis.policy.as_ref().ok());
    let mut findings = vec![daemon::state(&status)];
    findings.push(daemon::versions(wire::version(), &diagnosis, running));
    findings.push(daemon::service(&cx.paths));
    findings.extend(permissions);
    findings.extend(known.into_iter().flat_map(|diagnosis| facts::check(diagnosis, &cx.paths)));
    findings.extend(running.into_iter().flat_map(|it| daemon::reports(it, known, &cx.paths)));
    if running.is_some() {
        findings.extend(daemon::sight(cx).await);
        findings.extend(isolation::check(cx).await);
    }
    findings.extend(policy.map(|policy| tools::portless(policy.names_provider)));
    match reached {
        Ok(()) => {
            findings.push(tools::compose().await);
            findings.extend(agents::check(cx, running.is_some()));
            findings.extend(tools::stray_compose_override(cx));
        }
        Err(error) => findings.push(files::unreachable_directory(&error)),
    }
    Checkup::of(findings)
}

fn diagnose() -> Result<Diagnosis> {
    serde_json::from_slice(&berthd::ask("--diagnose")?)
        .cannot("read berthd's diagnosis")
        .map_err(|error| error.hint(berthd::REINSTALL))
}
