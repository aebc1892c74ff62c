//! How far an agent has been set up for berth, as its own files show.

use std::path::{Path, PathBuf};

use berth_disk::paths::Paths;
use berth_programs::agents::profile::Step;

use super::hooks::adapter::Adapter;
use crate::repo::syntax::{Node, json, read_text, toml};

/// Something that a person has yet to do, beside installing the hooks.
pub struct Remaining {
    /// What the agent lacks, as a sentence without its full stop.
    pub lack: String,
    pub how: &'static str,
}

pub fn remaining_steps(
    adapter: Adapter,
    paths: &Paths,
    project_files: &[PathBuf],
) -> Vec<Remaining> {
    let undone = |step: Option<&Step>, lack: String| {
        let step =
            step.filter(|it| verdict(it.keys, &files_of(it, adapter, paths)) != Some(true))?;
        Some(Remaining { lack, how: step.how })
    };
    let name = adapter.name;
    let approval =
        undone(adapter.approval.as_ref(), format!("{name} runs no hook until it is trusted"));
    let mcp = adapter.mcp.as_ref().filter(|_| !has_plugin(adapter, paths, project_files));
    approval
        .into_iter()
        .chain(undone(mcp, format!("berth's MCP tools were not found in {name}'s settings")))
        .collect()
}

/// Whether berth's plugin is on. A project's settings override the user's.
pub fn has_plugin(adapter: Adapter, paths: &Paths, project_files: &[PathBuf]) -> bool {
    adapter.plugin.as_ref().is_some_and(|plugin| {
        let files = [files_of(&plugin.enabling, adapter, paths), project_files.into()].concat();
        verdict(plugin.enabling.keys, &files) == Some(true)
    })
}

/// The setting that switches all of the agent's hooks off, with the one of `files` that has it.
pub fn off_switch(adapter: Adapter, files: &[PathBuf]) -> Option<(&'static str, &Path)> {
    let (key, off) = adapter.off_switch?;
    let keys: Vec<_> = key.split('.').collect();
    let (file, value) = files.iter().rev().find_map(|it| Some((it, setting(&keys, it)?)))?;
    (value == off).then_some((key, file))
}

fn files_of(step: &Step, adapter: Adapter, paths: &Paths) -> Vec<PathBuf> {
    let directory = adapter.directory(paths);
    step.files.iter().filter_map(|file| Some(directory.as_ref()?.join(file))).collect()
}

/// What the last of the files that has this setting says.
fn verdict(keys: &[&str], files: &[PathBuf]) -> Option<bool> {
    files.iter().rev().find_map(|file| setting(keys, file))
}

/// Whether the value at `keys` is anything but false, or none if the file has no such value.
fn setting(keys: &[&str], file: &Path) -> Option<bool> {
    let parse = if file.extension()? == "toml" { toml::parse } else { json::parse };
    let root = parse(&read_text(file).ok()?).ok()?;
    let value = keys.iter().try_fold(&root, |node, key| member(node, key))?;
    Some(value.text() != Some("false"))
}

fn member<'a>(node: &'a Node, key: &str) -> Option<&'a Node> {
    match key.strip_suffix('*') {
        Some(start) => node.entries().find(|(name, _)| name.starts_with(start)).map(|it| it.1),
        None => node.get(key),
    }
}
