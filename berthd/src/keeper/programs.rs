//! Finding the machine's database programs, and running them with nothing of berth's.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Where Homebrew, Postgres.app, Debian, Fedora and conda put programs. A `*` stands for any text
/// in one name, and `~` for the home directory.
const PLACES: [&str; 16] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/lib64/pgsql/postgresql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/usr/local/pgsql/bin",
    "/usr/bin",
    "/opt/conda/bin",
    "~/*conda*/bin",
    "~/*conda*/envs/*/bin",
    "~/miniforge*/envs/*/bin",
    "~/micromamba/envs/*/bin",
];

/// The directories to look in, starting with those of the `known` programs.
pub fn directories(known: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = PathBuf> {
    let beside = known.into_iter().filter_map(|program| Some(program.parent()?.to_owned()));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = Vec::from_iter(std::env::split_paths(&path).filter(|it| it.is_absolute()));
    beside.chain(on_path).chain(PLACES.into_iter().flat_map(expand))
}

fn expand(place: &str) -> Vec<PathBuf> {
    let step = |directories: Vec<PathBuf>, name: &str| match name {
        "~" => Vec::from_iter(std::env::home_dir()),
        _ if name.contains('*') => {
            let Ok(glob) = globset::Glob::new(name).map(|it| it.compile_matcher()) else {
                return Vec::new();
            };
            let entries = directories.iter().flat_map(|it| it.read_dir()).flatten().flatten();
            entries.filter(|it| glob.is_match(it.file_name())).map(|it| it.path()).collect()
        }
        _ => directories.iter().map(|directory| directory.join(name)).collect(),
    };
    place.split('/').fold(vec!["/".into()], step)
}

/// A command with an empty environment: no mover is loaded, and no `PG*` variable or file in the
/// home directory sends it elsewhere. It is in a group of its own, since a server signals its
/// group.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
    command.current_dir("/").process_group(0);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_each_installed_version() {
        let root = tempfile::tempdir().unwrap();
        for name in ["pgsql-15", "pgsql-17", "share"] {
            std::fs::create_dir(root.path().join(name)).unwrap();
        }
        let mut found = expand(&format!("{}/pgsql-*/bin", root.path().display()));
        found.sort();
        assert_eq!(found, ["pgsql-15/bin", "pgsql-17/bin"].map(|it| root.path().join(it)));
    }
}
