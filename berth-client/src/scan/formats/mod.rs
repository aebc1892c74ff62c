//! The reader for each kind of file.

mod addresses;
mod command;
mod dotnet;
mod environment;
mod js_config;
mod puma;
pub mod source;
mod spring;
pub mod tabled;
mod tools;

use std::path::Path;

use crate::repo::findings::{Findings, Notes, Problem};
use crate::repo::syntax::{Fault, read_text};
use crate::repo::walk::name_of;

type Reader = fn(&str, &mut Notes<'_>) -> Result<(), Fault>;

/// Notes what `file` says, and returns whether it is a config that berth knows.
pub fn read(file: &Path, findings: &mut Findings) -> bool {
    let Some(reader) = reader_for(file) else { return false };
    let read = read_text(file).and_then(|text| reader(&text, &mut Notes { file, findings }));
    findings.problems.extend(read.err().map(|fault| Problem { file: file.into(), fault }));
    true
}

/// A format has a reader of its own where the keys in the table of tools cannot say enough: it
/// holds commands, variables, profiles or switches.
fn reader_for(file: &Path) -> Option<Reader> {
    let (name, directory) = (name_of(file), name_of(file.parent()?));
    let parts: Vec<&str> = name.split('.').collect();
    let is_spring =
        |stem: &str| matches!(stem.split('-').next(), Some("application" | "bootstrap"));
    Some(match (&*directory, parts.as_slice()) {
        (_, [.., "bak" | "orig" | "swp" | "swo" | "enc" | "gpg" | "age"]) => return None,
        (_, ["", "env" | "envrc" | "flaskenv", ..]) => environment::dotenv,
        (_, ["", stem, ..]) if stem.starts_with("env-") || stem.starts_with("env_") => {
            environment::dotenv
        }
        (_, ["package", "json"]) => tools::package,
        (_, ["Procfile", ..]) => tools::procfile,
        (_, ["Makefile" | "makefile" | "GNUmakefile"] | [_, "mk"]) => tools::makefile,
        ("bin", ["dev"]) => tools::dev_script,
        (_, [_, .., "sh" | "bash"]) => tools::shell_script,
        (_, ["angular", "json"]) => tools::angular,
        (_, ["devcontainer", "json"] | ["", "devcontainer", "json"]) => tools::devcontainer,
        (_, ["launchSettings" | "launchsettings", "json"]) => dotnet::launch_settings,
        (_, ["wrangler", .., "toml"]) => tools::wrangler_toml,
        (_, ["wrangler", .., "json" | "jsonc"]) => tools::wrangler_json,
        ("supabase", ["config", "toml"]) => tools::supabase,
        (_, ["mise", .., "toml"] | ["", "mise", .., "toml"])
        | ("mise" | ".mise", ["config", .., "toml"]) => tools::mise,
        (_, ["puma", .., "rb"]) | ("puma", [.., "rb"]) => puma::read,
        (_, [stem, "properties"]) if is_spring(stem) => spring::properties,
        (_, [stem, "yml" | "yaml"]) if is_spring(stem) => spring::yaml,
        (_, [_, middle @ .., "js" | "mjs" | "cjs" | "ts" | "mts" | "cts"])
            if middle.contains(&"config") || middle.contains(&"conf") =>
        {
            js_config::read
        }
        _ if tabled::is_known(file) => tabled::read,
        _ if addresses::is_for(&name) => addresses::read,
        _ => return None,
    })
}

#[cfg(test)]
mod tests;
