//! Checks of isolated projects: their numbers, and the movers of this shell.

use berth_proto::ops::{Routes, Routing};
use berth_proto::text::count;

use super::PATIENCE;
use super::finding::{Check, Finding};
use crate::context::Context;
use crate::env::movers;

const ISOLATION: Check = Check("isolation");

pub async fn check(cx: &Context) -> Vec<Finding> {
    let daemon = cx.daemon.clone().quiet().within(PATIENCE);
    let projects = daemon.call(&Routes::default()).await.unwrap_or_default();
    let loaded = movers::loaded();
    let mut findings: Vec<Finding> = projects.iter().flat_map(numbers).collect();
    if projects.iter().any(|project| project.here) && loaded.is_empty() {
        findings.push(ISOLATION.info(
            "in this shell only `berth run -- COMMAND` moves a server; with `berth shell-init`, \
             the plain command does too",
        ));
    }
    if let Some(missing) =
        movers::directory(&cx.paths).filter(|it| !loaded.is_empty() && !it.is_dir())
    {
        findings.push(ISOLATION.warn(
            format!(
                "{} is gone, and this shell still tells programs to load it",
                cx.paths.abbreviate(missing)
            ),
            format!("Open a new shell, or run `unset {}`.", loaded.join(" ")),
        ));
    }
    findings
}

fn numbers(routing: &Routing) -> Vec<Finding> {
    let project = &routing.project;
    if routing.suspended {
        return vec![ISOLATION.info(format!(
            "{project}'s hardcoded ports lead nowhere until the next `berth focus`"
        ))];
    }
    let blocked = routing.numbers.iter().filter(|it| it.role.is_some()).filter_map(|it| {
        Some(ISOLATION.warn(
            format!("{project}'s hardcoded port {} is held by {}", it.number, it.held_by.as_ref()?),
            format!("Browsers reach that server. `berth who {}` says what to do.", it.number),
        ))
    });
    let servers = routing.numbers.iter().map(|it| it.routes.len()).sum();
    let summary = format!(
        "{project} has {} on {}",
        count(servers, "server"),
        count(routing.numbers.len(), "hardcoded port")
    );
    [ISOLATION.ok(summary)].into_iter().chain(blocked).collect()
}
