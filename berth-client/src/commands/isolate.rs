//! `project add --isolate` and `--no-isolate`.

use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::ops::{Isolated, ProjectAdd, ProjectIsolate, UsualPort};
use berth_proto::paths::Paths;
use berth_proto::text::list;
use serde::Serialize;

use crate::context::Context;
use crate::launch::shell_init::stamp;
use crate::repo::scan::served::{Origin, Served};
use crate::repo::scan::{Line, Probe, Scan};
use crate::term::output;
use crate::term::render::projects;
use crate::term::render::style::{BOLD, COMMAND, DIM, PLAIN, WARN, paint};
use crate::term::render::table::{Table, cell, plain};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    #[serde(flatten)]
    isolated: Isolated,
    /// The ports that the scan proposed, each with its reason.
    proposed: Vec<Served>,
    /// The lines that read `PORT` and give it no default.
    port_reads: Vec<Line>,
    /// The commands that ask whether a usual port is open.
    probes: Vec<Probe>,
}

/// Turns isolation on with the ports that `scan` found, or off.
pub async fn set(
    project: ProjectAdd,
    isolate: bool,
    scan: Option<Scan>,
    cx: &Context,
) -> Result<ExitCode> {
    let (mut proposed, port_reads, mut probes) =
        scan.map(|it| (it.served, it.port_reads, it.probes)).unwrap_or_default();
    // A debugger listens before any preload has loaded, so `run` moves it by a flag instead.
    proposed.retain(|it| it.origin != Origin::Second);
    let usual =
        proposed.iter().map(|it| UsualPort { port: it.port, role: it.role.clone() }).collect();
    let isolated = cx.daemon.call(&ProjectIsolate { project, isolate, usual }).await?;
    stamp::renew(&cx.paths).unwrap_or_else(|error| output::warn(&error.message));
    probes.retain(|probe| isolated.registered.project.usual.contains_key(&probe.port));
    cx.out.result(&Outcome { isolated, proposed, port_reads, probes }, |it| it.render(&cx.paths))
}

impl Outcome {
    fn render(&self, paths: &Paths) -> String {
        let project = projects::registered(&self.isolated.registered, paths);
        if !self.isolated.registered.project.isolate {
            return project + "Isolation is off. Servers that are running stay where they are.\n";
        }
        let warnings = self.warnings().into_iter();
        let warnings: String =
            warnings.map(|it| format!("{} {}\n", paint(WARN, "Note:"), paint(PLAIN, it))).collect();
        let (run, hook) =
            (paint(COMMAND, "berth run -- COMMAND"), paint(COMMAND, "berth shell-init"));
        format!(
            "{project}\n{}\n{warnings}Start servers with {run}, or plainly in a shell that has {hook}.\n",
            self.table(paths)
        )
    }

    fn table(&self, paths: &Paths) -> String {
        if self.isolated.registered.project.usual.is_empty() {
            return "It is isolated. No usual port is known yet: the first server under `berth run` gives it one.\n".into();
        }
        let mut table = Table::indented(2);
        table.text("It is isolated. Each checkout gets its own port for each of these:".into());
        for (port, role) in &self.isolated.registered.project.usual {
            let source = self.proposed.iter().find(|it| it.port == *port);
            let reason = source.map_or("it is in the policy", |it| &it.reason);
            let line = source.map(|it| it.at.to_string()).unwrap_or_default();
            table.row([cell(BOLD, port), plain(role), plain(reason), cell(DIM, line)]);
        }
        let policy = paint(PLAIN, paths.abbreviate(&paths.policy));
        table.text(format!("You may edit the list: it is `usual` in {policy}."));
        table.render()
    }

    fn warnings(&self) -> Vec<String> {
        let (usual, left_out) = (&self.isolated.registered.project.usual, &self.isolated.left_out);
        let left_out =
            left_out.iter().map(|(port, why)| format!("{port} is left out, because {why}."));
        let unreached = self
            .proposed
            .iter()
            .filter(|it| usual.contains_key(&it.port) && it.is_beyond_preloads());
        let unreached = unreached.map(|it| {
            format!("no preload moves {} ({}). `berth run` moves that server, or names the edit that would.", it.port, it.at)
        });
        let has_no_port =
            usual.values().any(|role| role.as_str() == "web") && !self.port_reads.is_empty();
        let reads = has_no_port.then(|| {
            format!(
                "PORT is no longer set for every command, and these lines read it with no default: {}.",
                list(&self.port_reads)
            )
        });
        let probes = self.probes.iter().map(Probe::advice);
        left_out.chain(unreached).chain(reads).chain(probes).collect()
    }
}
