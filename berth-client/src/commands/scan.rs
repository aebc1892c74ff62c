use std::path::PathBuf;
use std::process::ExitCode;

use berth_disk::git::{GitCheckout, same_repository};
use berth_proto::ops::{ProjectDeclare, ProjectList};
use berth_proto::rail::Tier;
use berth_proto::records::Project;
use berth_proto::text::{count, list};
use berth_proto::{Code, Error, Name, Port, Result};

use super::{Access, Command};
use crate::commands::rail;
use crate::context::Context;
use crate::scan::served::Origin;
use crate::scan::{self, Found, Line, Scan};
use crate::term::output;
use crate::term::render::style::{BOLD, COMMAND, DIM, GOOD, paint};
use crate::term::render::table::{Table, cell, plain};

/// List the ports that this repository hardcodes
///
/// Nothing from the repository is executed, and it need not be registered.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth scan\n  berth scan --write")]
pub struct Args {
    /// Scan this registered project instead
    #[arg(long, value_name = "NAME")]
    project: Option<Name>,

    /// Record them in the policy, to keep other projects off them (human-only from outside)
    #[arg(long)]
    write: bool,
}

impl Command for Args {
    fn access(&self) -> Access {
        match (self.write, &self.project) {
            (false, None) => Access::Local(Tier::Open),
            (true, None) => Access::Request(Tier::OwnRepository),
            // Only the daemon knows where the project is, so `run` meets the rail again.
            (_, Some(_)) => Access::Request(Tier::Open),
        }
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let (root, project) = match &self.project {
            Some(name) => named(name, cx).await?,
            None => current(cx).await?,
        };
        if self.write && self.project.is_some() {
            let there = Context::new(None, Some(&root), cx.out)?;
            rail::check(Access::Request(Tier::OwnRepository), &there).await?;
        }
        let mut scan = scan::scan(&root);
        let before = project.as_ref().map(|it| it.declared.clone()).unwrap_or_default();
        let mut declared = before.clone();
        if self.write {
            let request = ProjectDeclare { ports: scan.ports() };
            declared = cx.daemon.clone().about(&root).call(&request).await?.project.declared;
        }
        scan.found.iter_mut().for_each(|found| found.declared = declared.contains(&found.port));
        if !cx.out.json {
            scan.warnings.iter().for_each(|warning| output::warn(warning));
        }
        let added = declared.iter().filter(|port| !before.contains(port)).count();
        cx.out.result(&scan, |scan| {
            let summary = self.summary(scan, project.as_ref(), added);
            [found_table(scan), summary, served_table(scan), clients_table(scan)].concat()
        })
    }
}

impl Args {
    fn summary(&self, scan: &Scan, project: Option<&Project>, added: usize) -> String {
        if scan.found.is_empty() {
            let is_all = scan.served.is_empty() && scan.clients.is_empty();
            let said = if is_all {
                "No hardcoded port was found"
            } else {
                "No config names a port to listen on"
            };
            return format!("{said}.\n");
        }
        let ports = count(scan.ports().len(), "port");
        let all_declared = scan.found.iter().all(|found| found.declared);
        let command = match (project, &self.project) {
            _ if added > 0 => return format!("{ports}, {added} newly recorded.\n"),
            _ if all_declared => return format!("{ports}, already recorded.\n"),
            (None, _) => "berth project add".into(),
            (Some(_), None) => "berth scan --write".into(),
            (Some(_), Some(name)) => format!("berth scan --project {name} --write"),
        };
        format!("{ports}. To keep other projects off them, run {}.\n", paint(COMMAND, command))
    }
}

/// The project's directory, or none if it is gone.
fn path_of(project: &Project) -> Option<PathBuf> {
    project.path.as_ref().filter(|_| project.exists).map(Into::into)
}

/// The checkout around the caller's directory, and its project if it is registered.
async fn current(cx: &Context) -> Result<(PathBuf, Option<Project>)> {
    let directory = cx.directory()?;
    // Without a policy nothing is declared, and no daemon need start to say so.
    let projects = if cx.paths.policy.exists() {
        cx.daemon.call(&ProjectList {}).await
    } else {
        Ok(Vec::new())
    };
    let projects = match projects {
        Err(error) if error.code != Code::NotPermitted => {
            output::warn(&format!("cannot tell which ports are recorded: {error}"));
            Vec::new()
        }
        answer => answer?,
    };
    let placed = projects.into_iter().filter_map(|it| Some((path_of(&it)?, it)));
    let innermost = placed
        .filter(|(path, _)| cx.without_hanging(|| same_repository(directory, path)) == Some(true));
    let (path, project) = innermost.max_by(|a, b| a.0.cmp(&b.0)).unzip();
    let root = GitCheckout::around(directory).map(|checkout| checkout.root).or(path);
    Ok((root.unwrap_or_else(|| directory.into()), project))
}

/// The project called `name`, and the caller's checkout of it or else its main one.
async fn named(name: &Name, cx: &Context) -> Result<(PathBuf, Option<Project>)> {
    let projects = cx.daemon.call(&ProjectList {}).await?;
    let Some(project) = projects.iter().find(|project| project.name == *name) else {
        let hint = match list(projects.iter().map(|project| &project.name)) {
            names if names.is_empty() => {
                "None is registered: run `berth project add` in one.".into()
            }
            names => format!("The projects are {names}."),
        };
        return Err(Error::not_found(format!("there is no project {name}")).hint(hint));
    };
    let path = path_of(project).ok_or_else(|| {
        Error::not_found(format!("the directory of {name} is missing"))
            .hint(format!("Set its `path` in {}.", cx.paths.abbreviate(&cx.paths.policy)))
    })?;
    cx.daemon.reach(&path).await?;
    let here = cx.directory().ok().and_then(GitCheckout::around).map(|checkout| checkout.root);
    let root = here.filter(|here| same_repository(here, &path)).unwrap_or(path);
    Ok((root, Some(project.clone())))
}

/// The served ports that no config names, such as a tool's default or a number in the source.
fn served_table(scan: &Scan) -> String {
    let found = scan.ports();
    let served =
        scan.served.iter().filter(|it| it.origin != Origin::Second && !found.contains(&it.port));
    let rows = served.map(|it| (it.port, it.reason.as_str(), &it.at));
    section("Served by default, or by a number in the source:", rows)
}

fn clients_table(scan: &Scan) -> String {
    let rows =
        scan.clients.iter().map(|it| (it.port, it.variable.as_deref().unwrap_or_default(), &it.at));
    section("Settings that connect to a fixed port:", rows)
}

fn section<'a>(heading: &str, rows: impl Iterator<Item = (Port, &'a str, &'a Line)>) -> String {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return String::new();
    }
    let mut table = Table::default();
    for (port, remark, line) in rows {
        table.row([cell(BOLD, port), cell(DIM, line), plain(remark)]);
    }
    format!("\n{heading}\n{}", table.render())
}

fn found_table(scan: &Scan) -> String {
    if scan.found.is_empty() {
        return String::new();
    }
    let is_same_range = |a: &Found, b: &Found| {
        a.port.get().checked_add(1) == Some(b.port.get())
            && *b == Found { port: b.port, ..a.clone() }
    };
    let mut table = Table::with_header(&["PORT", "SERVICE", "FILE"]);
    for range in scan.found.chunk_by(is_same_range) {
        let (found, ports) = match range {
            [first, .., last] => (first, format!("{}-{}", first.port, last.port)),
            [only] => (only, only.port.to_string()),
            [] => continue,
        };
        let protocol = Some(&found.protocol).filter(|it| *it != "tcp").map(|it| format!("/{it}"));
        table.row([
            cell(BOLD, ports + &protocol.unwrap_or_default()),
            plain(&found.service),
            cell(DIM, format!("{}:{}", found.file, found.line)),
            cell(GOOD, if found.declared { "recorded" } else { "" }),
        ]);
    }
    table.render()
}
