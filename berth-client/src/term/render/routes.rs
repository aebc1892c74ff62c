//! Where the numbers of isolated projects lead, as text.

use berth_disk::paths::Paths;
use berth_proto::ops::{MovedNumber, Routing};

use super::style::{BOLD, COMMAND, DIM, GOOD, WARN, paint};
use super::table::{Table, cell, plain};

pub fn projects(projects: &[Routing], paths: &Paths) -> String {
    if projects.is_empty() {
        let command = paint(COMMAND, "berth run -- COMMAND");
        return format!(
            "There is nothing to focus yet. In a repository, start a server with {command}.\n"
        );
    }
    projects.iter().map(|it| project(it, paths)).collect::<Vec<_>>().join("\n")
}

pub fn project(routing: &Routing, paths: &Paths) -> String {
    let name = paint(BOLD, &routing.project);
    let mut table = Table::indented(2);
    table.text(match &routing.focus {
        _ if routing.suspended => {
            format!("{name}: its hardcoded ports lead nowhere until the next `berth focus`.")
        }
        Some(root) if routing.numbers.iter().any(|it| detour(it, routing, paths).is_some()) => {
            format!("{name}: {} is in focus.", paint(BOLD, paths.abbreviate(root)))
        }
        Some(root) => format!("{name}: browsers reach {}.", paint(BOLD, paths.abbreviate(root))),
        None => format!("{name}: no checkout is in focus. The first to serve will be."),
    });
    for number in &routing.numbers {
        rows(number, paths, &mut table);
        if let Some(detour) = detour(number, routing, paths) {
            table.text(format!("    {}", paint(WARN, detour)));
        }
    }
    table.render()
}

/// Why a number does not lead to a server of the checkout in focus.
fn detour(it: &MovedNumber, routing: &Routing, paths: &Paths) -> Option<String> {
    let end = it.leads_to.as_ref()?;
    let (number, root) = (it.number, paths.abbreviate(&end.checkout));
    match end.port {
        _ if end.project != routing.project => {
            Some(format!("{number} leads to {root}, of {}, until `berth focus` here", end.project))
        }
        None => Some(format!("{number} leads to {root}, which has no server for it")),
        Some(_) if routing.focus.as_ref().is_some_and(|focus| *focus != end.checkout) => Some(
            format!("the checkout in focus has no server for {number}, so it leads to another"),
        ),
        Some(_) => None,
    }
}

fn rows(it: &MovedNumber, paths: &Paths, table: &mut Table) {
    let role = it.role.as_ref().map(ToString::to_string).unwrap_or_default();
    let mut heading = Some([cell(BOLD, it.number), plain(role)]);
    let mut start = || heading.take().unwrap_or_else(|| [plain(""), plain("")]).into_iter();
    if it.routes.is_empty() && it.held_by.is_none() {
        table.row(start().chain([cell(DIM, "-"), cell(DIM, "no server")]));
    }
    for route in &it.routes {
        let focus = cell(GOOD, if route.focus { "← browsers" } else { "" });
        table.row(start().chain([
            plain(route.port),
            plain(paths.abbreviate(&route.checkout)).name(),
            focus,
        ]));
    }
    if let Some(holder) = &it.held_by {
        table.row(start().chain([cell(DIM, "-"), cell(WARN, "held by another server")]));
        table.text(format!("    {}", paint(DIM, holder)));
    }
}
