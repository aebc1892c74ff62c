//! What to tell someone whose server may not end up on its port.

use std::path::Path;

use berth_proto::Port;
use berth_proto::ops::Exported;
use berth_proto::text::shell_word;

use super::trace::{Finding, Trace};
use crate::repo::apps::App;

pub struct Advice {
    pub warning: String,
    /// What to type instead, one a line.
    pub commands: Vec<String>,
}

/// `here` is the directory that the commands will be typed in.
pub fn about(trace: &Trace, port: Port, exported: &Exported, here: &Path) -> Option<Advice> {
    let script = trace.script.as_ref().map_or("the script".into(), |it| format!("script `{it}`"));
    let mut commands = Vec::new();
    let warning = match &trace.finding {
        Finding::Nothing | Finding::Server(_) | Finding::Compose(_) => return None,
        Finding::Typed(given) if given.port().is_none_or(|typed| typed == port) => return None,
        Finding::Hardcoded(fixed) if *fixed == port => return None,
        Finding::Typed(given) => {
            format!("keeping the port that you typed, {}; leave it out to get {port}", given.value)
        }
        Finding::Hardcoded(fixed) => format!(
            "{script} hardcodes port {fixed}, which berth cannot overrule with {port}; \
             write ${{PORT:-{fixed}}} there"
        ),
        Finding::OutOfReach(server) => format!(
            "cannot pass the port to {} from outside {script}, so it may not use {port}; \
             add `{}` to it there",
            server.name(),
            server.arguments("$PORT", false).join(" ")
        ),
        Finding::Runner(runner) => {
            commands = commands_for_apps(exported, here);
            format!(
                "cannot pass a port flag through {runner}, so its servers may ignore or share \
                 PORT={port}; start each by itself:"
            )
        }
    };
    Some(Advice { warning, commands })
}

fn commands_for_apps(exported: &Exported, here: &Path) -> Vec<String> {
    let Some(checkout) = exported.checkout.as_ref().filter(|_| !exported.apps.is_empty()) else {
        let example = |role| format!("berth run --role {role} -- COMMAND");
        return vec![example("web"), example("api")];
    };
    let root = Path::new(&checkout.worktree);
    let line = |app: App| {
        let directory = root.join(&app.directory);
        let directory = directory.strip_prefix(here).unwrap_or(&directory).to_string_lossy();
        let directory = shell_word(if directory.is_empty() { "." } else { &directory });
        let command = app.command.map_or("COMMAND".into(), |words| words.join(" "));
        format!("berth run --cwd {directory} --role {} -- {command}", app.role)
    };
    App::all(root, &exported.apps).into_iter().map(line).collect()
}
