//! The `berth run` commands that start a task runner's servers one by one, each on its own port.

use std::path::Path;

use berth_proto::ops::Exported;
use berth_proto::roles::by_directory;
use berth_proto::text::shell_word;
use berth_tools::{Runtime, is_assignment};

use crate::repo::apps::App;
use crate::repo::command::server::Server;

/// The roles that are suggested for a server whose usual one is taken.
const SPARE_ROLES: [&str; 4] = ["web", "api", "docs", "worker"];

/// Returns a command for each of `servers`, to be typed in `here`.
pub fn for_servers<'a>(servers: &[&'a Server], exported: &'a Exported, here: &Path) -> Vec<String> {
    let is_role =
        |name: &&str| exported.checkout.as_ref().is_some_and(|it| it.port(name).is_some());
    let mut roles: Vec<Option<&str>> = vec![None; servers.len()];
    let wishes: [&dyn Fn(usize) -> Vec<&'a str>; 4] = [
        &|index| Vec::from_iter(role_in_apps(servers[index], exported)),
        &|index| {
            let alone = &servers[index].alone;
            let directory = alone.directory.file_name().and_then(|it| it.to_str());
            alone.label.as_deref().into_iter().chain(directory).collect()
        },
        &|index| Vec::from_iter(servers[index].tool.and_then(|it| it.server()).map(|it| it.role)),
        &|_| SPARE_ROLES.into(),
    ];
    for wish in wishes {
        for index in 0..servers.len() {
            let free =
                wish(index).into_iter().filter(is_role).find(|it| !roles.contains(&Some(it)));
            roles[index] = roles[index].or(free);
        }
    }
    let lines = servers.iter().zip(roles);
    lines.map(|(it, role)| line(&it.alone.directory, role, &command(it), here)).collect()
}

/// Returns a command for each of the project's `apps`, for a runner whose tasks berth cannot read.
pub fn for_apps(exported: &Exported, here: &Path) -> Vec<String> {
    let Some(checkout) = exported.checkout.as_ref().filter(|_| !exported.apps.is_empty()) else {
        return ["web", "api"].map(|role| line(here, Some(role), "COMMAND", here)).into();
    };
    let root = Path::new(&checkout.worktree);
    let for_app = |app: App| {
        let command = app.command.map_or("COMMAND".into(), |words| words.join(" "));
        line(&root.join(&app.directory), Some(app.role.as_str()), &command, here)
    };
    App::all(root, &exported.apps).into_iter().map(for_app).collect()
}

fn role_in_apps<'a>(server: &Server, exported: &'a Exported) -> Option<&'a str> {
    let inside = server.directory.strip_prefix(&exported.checkout.as_ref()?.worktree).ok()?;
    Some(by_directory(&exported.apps, inside)?.as_str())
}

fn command(server: &Server) -> String {
    let text = &server.alone.command;
    let first = text.split(' ').next().unwrap_or_default();
    // A package manager puts its packages' programs on PATH, and `berth run` does not.
    let is_packaged =
        server.directory.ancestors().any(|it| it.join("node_modules/.bin").join(first).is_file())
            || server.runtime == Some(Runtime::Node)
                && server.tool.is_some_and(|it| it.programs.contains(first));
    let text =
        if is_packaged && !first.contains('/') { format!("npx {text}") } else { text.clone() };
    if text.contains(['$', '&', '|', ';', '>', '`']) || is_assignment(first) {
        return format!("sh -c {}", shell_word(&text));
    }
    text
}

fn line(directory: &Path, role: Option<&str>, command: &str, here: &Path) -> String {
    let directory = directory.strip_prefix(here).unwrap_or(directory).to_string_lossy();
    let cwd = match &*directory {
        "" | "." => String::new(),
        directory => format!(" --cwd {}", shell_word(directory)),
    };
    let port = role.map_or("--dynamic".into(), |role| format!("--role {role}"));
    format!("berth run{cwd} {port} -- {command}")
}
