//! Checks of how agents meet berth: each one's hooks and tools, a sandbox, and the variable that
//! overrides the human-only rail.

use std::path::{Path, PathBuf};

use berth_disk::git::GitCheckout;
use berth_proto::rail::OVERRIDE;
use berth_proto::text::shell_word;

use super::finding::{Check, Finding};
use crate::agents::hooks::adapter::Adapter;
use crate::agents::hooks::settings::{self, Coverage};
use crate::agents::setup;
use crate::context::Context;
use crate::daemon::sandbox;
use crate::programs;

const HOOKED: Check = Check("hooks");
const SANDBOX: Check = Check("sandbox");
const RAIL: Check = Check("override");

pub fn check(cx: &Context, reaches_daemon: bool) -> Vec<Finding> {
    let mut findings: Vec<_> = Adapter::all().flat_map(|it| agent(cx, it)).collect();
    if findings.is_empty() {
        findings.push(HOOKED.info("no coding agent was found"));
    }
    findings.extend([sandbox(cx, reaches_daemon), exported_override(cx)]);
    findings
}

/// What one agent has and lacks. Nothing is said of one that is not installed.
fn agent(cx: &Context, adapter: Adapter) -> Vec<Finding> {
    let root = cx.directory().ok().and_then(GitCheckout::around).map(|checkout| checkout.root);
    let of_project =
        root.iter().flat_map(|it| adapter.project_files.iter().map(|name| it.join(name)));
    let of_user = settings::default_path(adapter, &cx.paths).into_iter();
    let mut files: Vec<_> = of_user.chain(of_project).filter(|file| file.exists()).collect();
    files.dedup();
    let is_installed = adapter.directory(&cx.paths).is_some_and(|it| it.is_dir())
        || adapter.agent.executables().iter().any(|name| programs::find(name).is_some());
    if files.is_empty() && !is_installed {
        return Vec::new();
    }

    let (mut findings, mut hooks) = (Vec::new(), None);
    for file in &files {
        match settings::coverage(adapter, file) {
            Ok(Coverage::None) => {}
            Ok(coverage) => hooks = hooks.or(Some((file.as_path(), coverage))),
            Err(error) => findings.push(
                HOOKED
                    .warn(error.message, format!("Fix it; {} cannot use it either.", adapter.name)),
            ),
        }
    }
    let has_plugin = setup::has_plugin(adapter, &cx.paths, &files);
    findings.push(integration(cx, adapter, &files, has_plugin, hooks));
    if has_plugin || hooks.is_some() {
        let steps = setup::remaining_steps(adapter, &cx.paths, &files).into_iter();
        findings.extend(steps.map(|it| HOOKED.suggest(it.lack, it.how)));
    }
    findings
}

fn integration(
    cx: &Context,
    adapter: Adapter,
    files: &[PathBuf],
    has_plugin: bool,
    hooks: Option<(&Path, Coverage)>,
) -> Finding {
    let (name, tool) = (adapter.name, adapter.agent.tool);
    let ask = |action: &str, file: &Path| {
        let file = shell_word(&file.to_string_lossy()).into_owned();
        format!("A person should run `berth hooks {action} --agent {tool} --settings {file}`.")
    };
    let shown = |file: &Path| cx.paths.abbreviate(file);
    match (has_plugin, hooks, setup::off_switch(adapter, files)) {
        (false, None, _) => {
            let plugin = adapter.plugin.iter().map(|it| {
                format!(" Or take the plugin, from a clone of berth. {}", it.enabling.how)
            });
            HOOKED.suggest(
                format!("{name} has no hooks, so it gets no briefing and no advice"),
                format!("A person can run `berth hooks install --agent {tool}`.")
                    + &plugin.collect::<String>(),
            )
        }
        (_, _, Some((key, file))) => HOOKED.warn(
            format!("{} switches all of {name}'s hooks off", shown(file)),
            format!("Remove {key} from it."),
        ),
        (true, Some((file, _)), _) => HOOKED.warn(
            format!(
                "{name} has both the plugin and the hooks in {}, so each runs twice",
                shown(file)
            ),
            ask("uninstall", file),
        ),
        (false, Some((file, Coverage::Complete)), _) => {
            HOOKED.ok(format!("{name}: installed in {}", shown(file)))
        }
        (false, Some((file, _)), _) => HOOKED.warn(
            format!("{} has only some of berth's hooks, or an earlier release's", shown(file)),
            ask("install", file),
        ),
        (true, None, _) => HOOKED.ok(format!("{name}: the plugin is enabled")),
    }
}

fn sandbox(cx: &Context, reaches_daemon: bool) -> Finding {
    match (sandbox::is_inside(&cx.paths), reaches_daemon) {
        (false, _) => SANDBOX.ok("none"),
        (true, true) => SANDBOX.info(
            "in an agent's sandbox, which reaches the daemon; a server started here ends with its \
             command",
        ),
        (true, false) => SANDBOX
            .fail("in an agent's sandbox, which keeps berth from its daemon", sandbox::advice()),
    }
}

fn exported_override(cx: &Context) -> Finding {
    if !cx.daemon.evidence().overridden {
        return RAIL.ok("agents cannot run human-only commands");
    }
    RAIL.warn(
        format!("{OVERRIDE}=1 is exported, so an agent started here may run human-only commands"),
        format!("Run `unset {OVERRIDE}`, and take it out of your shell's start-up files."),
    )
}
