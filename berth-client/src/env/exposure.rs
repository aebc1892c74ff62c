//! Keeping `PORT` from a server that would take it as leave to listen on every interface.
//!
//! gunicorn does: it listens on loopback, unless `PORT` is set. berth moves it well enough without.

use std::fs;
use std::path::{Path, PathBuf};

use berth_proto::ops::Exported;

use crate::pattern::regex;
use crate::programs;
use crate::repo::syntax::read_text;
use crate::repo::walk::name_of;

/// How many of a checkout's directories are looked into, nearest to the root first.
const MOST_DIRECTORIES: usize = 40;

/// Takes `PORT` out of what is exported unasked, if the checkout may start such a server.
pub fn withhold_port(exported: &mut Exported) {
    let root = exported.checkout.as_ref().map(|checkout| Path::new(&checkout.worktree));
    if exported.variables.contains_key("PORT") && root.is_some_and(has_exposed_server) {
        exported.variables.remove("PORT");
    }
}

fn has_exposed_server(root: &Path) -> bool {
    let files = shallow_files(root);
    let is_manifest =
        regex!(r"^(requirements.*\.(txt|in)|pyproject\.toml|Pipfile|Procfile.*|setup\.(py|cfg))$");
    let manifests = files.iter().filter(|it| is_manifest.is_match(&name_of(it)));
    let texts = Vec::from_iter(manifests.filter_map(|it| read_text(it).ok()));
    let has_python = files.iter().any(|it| it.extension().is_some_and(|it| it == "py"));
    let exposed =
        berth_programs::all().filter(|it| it.server().is_some_and(|it| it.is_exposed_by_port));
    exposed.map(|tool| tool.name).any(|name| {
        let is_installed = || {
            programs::find(name).is_some()
                || [".venv", "venv"].iter().any(|it| root.join(it).join("bin").join(name).exists())
        };
        texts.iter().any(|text| text.to_lowercase().contains(name))
            || (has_python && is_installed())
    })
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
