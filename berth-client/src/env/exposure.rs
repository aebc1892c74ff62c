//! Keeping `PORT` from a server that would take it as leave to listen on every interface.
//!
//! gunicorn does: it listens on loopback, unless `PORT` is set. berth moves it well enough without.

use std::fs;
use std::path::{Path, PathBuf};

use berth_programs::{Tool, fill};
use berth_proto::ops::Exported;

use crate::pattern::regex;
use crate::programs;
use crate::repo::syntax::read_text;
use crate::repo::walk::name_of;

/// How many of a checkout's directories are looked into, nearest to the root first.
const MOST_DIRECTORIES: usize = 40;

/// Takes `PORT` out of what is exported unasked, if the checkout may start such a server.
pub fn withhold_port(exported: &mut Exported) {
    if exposed_server(exported).is_some() {
        exported.variables.remove("PORT");
    }
}

/// The variable that keeps such a server on loopback although `PORT` was asked for. It would
/// overrule the server's config, so there is none where anything else names an address.
pub fn confinement(exported: &Exported) -> Option<(String, Option<String>)> {
    let (tool, files) = exposed_server(exported)?;
    let (server, port) = (tool.server()?, exported.variables.get("PORT")?);
    let variable = server.variable?;
    let chooses_address = |file: &PathBuf| match name_of(file) {
        // What reads this file gives each of its commands a `PORT` of its own.
        name if name.starts_with("Procfile") => {
            read_text(file).is_ok_and(|it| it.contains(tool.name))
        }
        name if name.ends_with(".py") => read_text(file)
            .is_ok_and(|text| regex!(r"(?m)^\s*bind\s*=[^=].*[^,\s]\s*$").is_match(&text)),
        _ => false,
    };
    let theirs = std::env::var(variable.name).unwrap_or_default();
    let is_chosen =
        regex!(r"(^|\s)(-b|--bind)").is_match(&theirs) || files.iter().any(chooses_address);
    let value = format!("{theirs} {}", fill(variable.form, server.default_host, port));
    (!is_chosen).then(|| (variable.name.into(), Some(value.trim().into())))
}

/// The server that the exported `PORT` would expose, with the files that show it.
fn exposed_server(exported: &Exported) -> Option<(&'static Tool, Vec<PathBuf>)> {
    let checkout =
        exported.checkout.as_ref().filter(|_| exported.variables.contains_key("PORT"))?;
    let root = Path::new(&checkout.worktree);
    let files = shallow_files(root);
    let is_manifest =
        regex!(r"^(requirements.*\.(txt|in)|pyproject\.toml|Pipfile|Procfile.*|setup\.(py|cfg))$");
    let manifests = files.iter().filter(|it| is_manifest.is_match(&name_of(it)));
    let texts = Vec::from_iter(manifests.filter_map(|it| read_text(it).ok()));
    let has_python = files.iter().any(|it| it.extension().is_some_and(|it| it == "py"));
    let mut exposed =
        berth_programs::all().filter(|it| it.server().is_some_and(|it| it.is_exposed_by_port));
    let tool = exposed.find(|Tool { name, .. }| {
        let is_installed = || {
            programs::find(name).is_some()
                || [".venv", "venv"].iter().any(|it| root.join(it).join("bin").join(name).exists())
        };
        texts.iter().any(|text| text.to_lowercase().contains(name))
            || (has_python && is_installed())
    })?;
    Some((tool, files))
}

fn shallow_files(root: &Path) -> Vec<PathBuf> {
    let (mut directories, mut files) = (vec![root.to_owned()], Vec::new());
    for next in 0..MOST_DIRECTORIES {
        let Some(directory) = directories.get(next) else { break };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type().is_ok_and(|it| it.is_dir()) {
                true if name.starts_with('.') || name == "node_modules" => {}
                true => directories.push(entry.path()),
                false => files.push(entry.path()),
            }
        }
    }
    files
}
