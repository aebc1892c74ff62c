//! Checks of how agents meet berth: Claude Code's plugin or hooks, a sandbox, and the variable that
//! overrides the human-only rail.

use std::path::PathBuf;

use berth_proto::git::GitCheckout;
use berth_proto::rail::OVERRIDE;
use serde_json::Value;

use super::finding::{Check, Finding};
use crate::agents::hooks::settings;
use crate::agents::hooks::table::HOOKS;
use crate::context::Context;
use crate::daemon::lifecycle;

const HOOKED: Check = Check("hooks");
const SANDBOX: Check = Check("sandbox");
const RAIL: Check = Check("override");
const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

pub fn check(cx: &Context, reaches_daemon: bool) -> Vec<Finding> {
    let (mut findings, mut layers) = (Vec::new(), Vec::new());
    for file in settings_files(cx) {
        match settings::value(&file) {
            Ok(settings) => layers.push((cx.paths.abbreviate(&file), settings)),
            Err(error) => findings.push(
                HOOKED.warn(error.message, "Mend the file; Claude Code cannot use it either."),
            ),
        }
    }
    findings.extend([integration(&layers), sandbox(reaches_daemon), exported_override(cx)]);
    findings
}

/// Claude Code's settings files that exist. A later one overrides an earlier one.
fn settings_files(cx: &Context) -> Vec<PathBuf> {
    let checkout = cx.directory().ok().and_then(GitCheckout::around);
    let of_project =
        checkout.into_iter().flat_map(|it| PROJECT_SETTINGS.map(|name| it.root.join(name)));
    let files = settings::default_path(&cx.paths).into_iter().chain(of_project);
    let mut files: Vec<_> = files.filter(|file| file.exists()).collect();
    files.dedup();
    files
}

fn integration(layers: &[(String, Value)]) -> Finding {
    let plugin = layers.iter().rev().find_map(|(_, settings)| {
        let mut plugins = settings["enabledPlugins"].as_object()?.iter();
        plugins.find(|(name, _)| name.starts_with("berth@"))?.1.as_bool()
    });
    let hooks = layers.iter().find_map(|(file, settings)| {
        let present = HOOKS.iter().filter(|hook| hook.is_in(settings)).count();
        (present > 0).then_some((file, present == HOOKS.len()))
    });
    let switch = layers.iter().rev().find(|(_, settings)| settings["disableAllHooks"].is_boolean());
    let disabled_in = switch.filter(|(_, settings)| settings["disableAllHooks"] == true);
    match (plugin == Some(true), hooks, disabled_in) {
        (false, None, _) => {
            HOOKED.info("Claude Code has neither the plugin nor `berth hooks install`")
        }
        (_, _, Some((file, _))) => HOOKED.warn(
            format!("{file} switches all hooks off, so sessions get no ports"),
            "Remove disableAllHooks from it.",
        ),
        (true, Some((file, _)), _) => HOOKED.warn(
            format!("both the plugin and the hooks in {file} are on, so each hook runs twice"),
            format!("A person should run `berth hooks uninstall --settings {file}`."),
        ),
        (false, Some((file, false)), _) => HOOKED.warn(
            format!("{file} has only some of berth's hooks"),
            format!("A person should run `berth hooks install --settings {file}`."),
        ),
        (false, Some((file, true)), _) => HOOKED.ok(format!("installed in {file}")),
        (true, None, _) => HOOKED.ok("the Claude Code plugin is enabled"),
    }
}

fn sandbox(reaches_daemon: bool) -> Finding {
    let fix = "Use berth's MCP tools, or let `berth` and your servers run outside the sandbox.";
    match (lifecycle::in_sandbox(), reaches_daemon) {
        (false, _) => SANDBOX.ok("none"),
        (true, true) => SANDBOX.warn("in an agent's sandbox, whose servers berth may not see", fix),
        (true, false) => {
            SANDBOX.fail("in an agent's sandbox, which keeps berth from its daemon", fix)
        }
    }
}

fn exported_override(cx: &Context) -> Finding {
    if !cx.daemon.evidence().overridden {
        return RAIL.ok("the human-only rail is on");
    }
    RAIL.warn(
        format!("{OVERRIDE}=1 is exported, so an agent started here may run human-only commands"),
        format!("Run `unset {OVERRIDE}`, and take it out of your shell's start-up files."),
    )
}
