//! Checks of the daemon, its release and its service.

use std::path::Path;

use berth_disk::files;
use berth_disk::paths::Paths;
use berth_proto::diagnosis::Diagnosis;
use berth_proto::ops::{DaemonStatus, Who};
use berth_proto::records::Containers;
use berth_proto::text::{count, list};
use berth_proto::{Port, Result, wire};

use super::finding::{Check, Finding};
use crate::context::Context;
use crate::daemon::berthd::{self, REINSTALL};
use crate::daemon::service::UserService;

const DAEMON: Check = Check("daemon");
const VERSIONS: Check = Check("versions");
const SERVICE: Check = Check("service");
const CONTAINERS: Check = Check("containers");

pub fn state(status: &Result<DaemonStatus>) -> Finding {
    match status {
        Ok(it) => {
            DAEMON.ok(format!("running as pid {}, with {}", it.pid, count(it.leases, "claim")))
        }
        Err(error) => {
            DAEMON.error(error, "Fix any failure below, or run `berthd` to watch it start.")
        }
    }
}

/// Whether the daemon can say who has a port, as this command sees the ports.
pub async fn sight(cx: &Context) -> Option<Finding> {
    let who = Who { port: Port::new(1)? };
    let error = cx.daemon.clone().quiet().about(Path::new("/")).call(&who).await.err()?;
    Some(DAEMON.error(&error, "Its log may say more."))
}

pub fn versions(
    client: &str,
    installed: &Result<Diagnosis>,
    running: Option<&DaemonStatus>,
) -> Finding {
    let installed = match installed {
        Ok(diagnosis) => &diagnosis.version,
        Err(error) => {
            return VERSIONS.warn(&error.message, error.hint.as_deref().unwrap_or(REINSTALL));
        }
    };
    match running.map(|status| &status.version) {
        _ if installed != client => {
            VERSIONS.warn(format!("berth is {client}, but berthd is {installed}"), REINSTALL)
        }
        Some(running) if running != client => VERSIONS.warn(
            format!("berth is {client}, but the running daemon is {running}"),
            "Upgrade berth, or run `berth daemon restart`.",
        ),
        _ => VERSIONS.ok(format!("berth and berthd are {client}")),
    }
}

pub fn service(paths: &Paths) -> Finding {
    let Some(service) = UserService::serving(paths) else {
        return SERVICE.info("none; any command starts the daemon");
    };
    let fix = "A person should run `berth service install` again, or `berth service uninstall`.";
    let program = service.program().unwrap_or_default();
    let name = paths.abbreviate(&program);
    match berthd::version_of(&program) {
        None => SERVICE.warn(format!("its program does not run: {name}"), fix),
        Some(version) if version != wire::version() => {
            SERVICE.warn(format!("it runs {name}, which is berthd {version}"), fix)
        }
        Some(_) if service.is_loaded() => SERVICE.ok(format!("{} runs {name}", service.manager)),
        Some(_) => SERVICE.warn(
            format!(
                "installed, but not loaded by {} (see {})",
                service.manager,
                service.log(paths)
            ),
            fix,
        ),
    }
}

/// The findings that need a running daemon: its policy, its warnings and its container engines.
pub fn reports(
    status: &DaemonStatus,
    diagnosis: Option<&Diagnosis>,
    paths: &Paths,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !files::is_same(status.policy.as_ref(), &paths.policy) {
        let command = if UserService::serving(paths).is_some() {
            "service install"
        } else {
            "daemon restart"
        };
        findings.push(DAEMON.warn(
            format!(
                "it uses the policy {}, not {}",
                paths.abbreviate(&status.policy),
                paths.abbreviate(&paths.policy)
            ),
            format!("`berth {command}` switches it."),
        ));
    }
    let told = match diagnosis.map(|diagnosis| &diagnosis.policy) {
        Some(Ok(policy)) => &policy.warnings[..],
        Some(Err(broken)) => std::slice::from_ref(broken),
        None => &[],
    };
    let news = status.warnings.iter().filter(|it| !told.iter().any(|told| it.contains(told)));
    findings.extend(news.map(|warning| {
        DAEMON.warn(warning, "Look into it; `berth daemon restart` clears a warning that is past.")
    }));

    let engines = list(status.engines.iter().map(|socket| paths.abbreviate(socket)));
    findings.push(match status.containers {
        Containers::Known => CONTAINERS.ok(format!("an engine answers at {engines}")),
        Containers::Absent | Containers::Skipped => CONTAINERS.info("no engine found"),
        Containers::Unavailable => CONTAINERS.warn(
            format!("no answer from {engines}, so published ports are not attributed"),
            "Start the engine, and check that your user may use its socket.",
        ),
    });
    findings
}
