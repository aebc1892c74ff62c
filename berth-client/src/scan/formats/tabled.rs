//! Configs that the table of tools describes fully, by their file names and keys.

use std::path::Path;
use std::sync::LazyLock;

use berth_programs::{Config, Tool};

use super::addresses;
use crate::repo::findings::{Notes, Problem};
use crate::repo::syntax::{Fault, json, toml, yaml};
use crate::scan::config::configured;

/// Each config that the table lists for `file`, with its tool.
pub fn configs_for(file: &Path) -> impl Iterator<Item = (&'static Tool, &'static Config)> {
    // Every file of a repository is looked up, so a test of how its name ends comes first.
    static BY_ENDING: LazyLock<Vec<(&str, &Tool, &Config)>> = LazyLock::new(|| {
        let configs =
            berth_programs::all().flat_map(|tool| tool.configs().map(move |it| (tool, it)));
        let files =
            configs.flat_map(|(tool, it)| it.files.iter().map(move |file| (file, tool, it)));
        files.filter_map(|(file, tool, it)| Some((file.rsplit('*').next()?, tool, it))).collect()
    });
    let path = file.to_string_lossy().into_owned();
    let found = BY_ENDING.iter().filter(move |(ending, _, config)| {
        (if ending.is_empty() { path.contains(".config.") } else { path.ends_with(ending) })
            && config.is_for(&path)
    });
    found.map(|(_, tool, config)| (*tool, *config))
}

pub fn is_known(file: &Path) -> bool {
    configs_for(file).next().is_some()
}

pub fn read(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    // `configured` finds nothing in a file that does not parse, and the scan must say why.
    let is_data = match notes.file.extension().and_then(|it| it.to_str()) {
        Some("json") => json::parse(text).map(|_| true)?,
        Some("toml") => toml::parse(text).map(|_| true)?,
        Some("yml" | "yaml") => yaml::parse(text).map(|_| true)?,
        _ => false,
    };
    for (tool, config) in configs_for(notes.file) {
        for setting in configured(notes.file, config) {
            let place = &setting.place;
            match setting.number {
                Some(port) => notes.listens(port, place.line, tool.name),
                // A config that is a program may compute its port, but plain data cannot.
                None if is_data && setting.variable.is_none() => {
                    let why = format!("berth cannot read {}'s port here", tool.name);
                    notes.findings.problems.push(Problem::at(place, why));
                }
                None => {}
            }
        }
    }
    notes.reads_variables_in(text);
    addresses::read(text, notes)
}
