//! Projects as text.

use std::collections::{BTreeMap, BTreeSet};

use berth_disk::paths::Paths;
use berth_proto::ops::Registered;
use berth_proto::records::Project;
use berth_proto::text::{list, shorten};

use super::style::{BAD, BOLD, COMMAND, DIM, paint};
use super::table::{Table, cell, optional, plain};

pub fn table(projects: &[Project], paths: &Paths) -> String {
    if projects.is_empty() {
        let command = paint(COMMAND, "berth project add");
        return format!("No project is registered. In a repository, run {command}.\n");
    }
    let mut table = Table::with_header(&["PROJECT", "NUMBER", "PORTS", "PATH"]);
    for project in projects {
        table.row([
            cell(BOLD, &project.name),
            optional(project.number),
            plain(ports(project)),
            optional(project.path.as_ref().map(|path| paths.abbreviate(path))).name(),
            match (project.exists, project.isolate) {
                (false, _) => cell(BAD, "missing"),
                (true, isolate) => plain(if isolate { "" } else { "servers are not moved" }),
            },
            cell(DIM, shorten(project.note.as_deref().unwrap_or_default(), 50)),
        ]);
    }
    table.render()
}

pub fn registered(reply: &Registered, paths: &Paths) -> String {
    let project = &reply.project;
    let name = paint(BOLD, &project.name);
    let mut table = Table::indented(2);
    table.text(match (reply.created, reply.changed) {
        (true, _) => format!("Registered {name}."),
        (false, true) => format!("Updated {name}."),
        (false, false) => format!("{name} is already registered."),
    });
    let number = project.number.map(|number| format!(" (project {number})")).unwrap_or_default();
    let rows = [
        ("ports", ports(project) + &number),
        ("path", project.path.as_ref().map(|path| paths.abbreviate(path)).unwrap_or_default()),
        ("servers", if project.isolate { "" } else { "not moved" }.into()),
        ("hardcoded", hardcoded(project)),
        ("extras", list(project.extras.keys())),
        (
            "apps",
            list(project.apps.iter().map(|(directory, role)| format!("{directory} → {role}"))),
        ),
    ];
    for (label, value) in rows.into_iter().filter(|(_, value)| !value.is_empty()) {
        table.row([cell(DIM, label), plain(value)]);
    }
    let mut by_reason: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    reply.left_out.iter().for_each(|(number, why)| by_reason.entry(why).or_default().push(number));
    for (why, numbers) in by_reason {
        table.row([cell(DIM, "left out"), plain(format!("{}: {why}", list(numbers)))]);
    }
    table.render()
}

/// Such as `3000 (web), 9229`.
fn hardcoded(project: &Project) -> String {
    let numbers = BTreeSet::from_iter(project.usual.keys().chain(&project.declared));
    list(numbers.into_iter().map(|number| match project.usual.get(number) {
        Some(role) => format!("{number} ({role})"),
        None => number.to_string(),
    }))
}

fn ports(project: &Project) -> String {
    match project.block {
        Some(first) => format!("{first}-{}", first.saturating_add(999)),
        None => "scattered".into(),
    }
}
