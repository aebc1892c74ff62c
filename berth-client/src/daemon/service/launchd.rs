//! launchd's agent, and how it is loaded.

use std::path::Path;

use super::definition::Definition;
use super::manager::{ManagerCommand, ManagerTask};

pub const DIRECTORY: &str = "Library/LaunchAgents";
pub const PLIST: &str = "local.berth.berthd.plist";
const TEMPLATE: &str = include_str!("../../../units/local.berth.berthd.plist");
const LABEL: &str = "local.berth.berthd";

pub fn render(definition: &Definition) -> Vec<(&'static str, String)> {
    let line = |line: &str| {
        if line.contains("/berthd</string>") {
            format!("    <string>{}</string>\n", escaped(&definition.program))
        } else if line.contains("<key>BERTH_") {
            definition.variables.iter().map(|(name, value)| setting(name, value)).collect()
        } else {
            format!("{line}\n")
        }
    };
    vec![(PLIST, TEMPLATE.lines().map(line).collect())]
}

pub fn setting(name: &str, value: &str) -> String {
    format!("    <key>{}</key><string>{}</string>\n", escaped(name), escaped(value))
}

/// The program that a plist runs.
pub fn program(plist: &str) -> Option<String> {
    let (_, arguments) = plist.split_once("<key>ProgramArguments</key>")?;
    let (first, _) = arguments.split_once("<string>")?.1.split_once("</string>")?;
    Some(first.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// `bootout` returns early, and `bootstrap` gives this for some seconds after it.
const STILL_UNLOADING: i32 = 5;
const NO_DOMAIN: i32 = 125;
const NO_DESKTOP: &str = "launchd runs a user's services only while that user is logged in at the desktop, and ssh does not count";

pub fn commands(task: ManagerTask, directory: &Path) -> Vec<ManagerCommand> {
    let domain = format!("gui/{}", nix::unistd::getuid());
    let service = format!("{domain}/{LABEL}");
    let launchctl = |arguments: &[&str]| ManagerCommand::new("launchctl", arguments);
    match task {
        ManagerTask::Probe => {
            vec![launchctl(&["print", &domain]).explaining(NO_DOMAIN, NO_DESKTOP)]
        }
        ManagerTask::Load => vec![
            // An agent that was once disabled cannot be bootstrapped.
            launchctl(&["enable", &service]).optional(),
            launchctl(&["bootstrap", &domain])
                .arg(directory.join(PLIST))
                .repeated_while(STILL_UNLOADING),
        ],
        ManagerTask::Start => vec![launchctl(&["kickstart", &service])],
        ManagerTask::Unload => vec![launchctl(&["bootout", &service])],
        ManagerTask::Forget => Vec::new(),
        ManagerTask::IsLoaded => vec![launchctl(&["print", &service])],
    }
}
