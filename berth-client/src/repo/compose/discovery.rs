//! Which files Compose loads, and with which variables.

use std::path::{Path, PathBuf};

use berth_proto::records::Variables;

use super::FILE;
use crate::repo::findings::Problem;
use crate::repo::syntax::{dotenv, read_text};

pub const DEFAULT_SEPARATOR: &str = ":";

/// The file names that Compose looks for, in its order of preference.
pub const DEFAULT_NAMES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_NAMES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];

/// The files that Compose loads in `directory` when no flag or variable names any.
pub fn default_files(directory: &Path) -> Vec<PathBuf> {
    let first =
        |names: [&str; 4]| names.map(|it| directory.join(it)).into_iter().find(|it| it.exists());
    let Some(base) = first(DEFAULT_NAMES) else { return Vec::new() };
    [base].into_iter().chain(first(OVERRIDE_NAMES)).collect()
}

/// Adds the variables of the `.env` file `file`, if it exists. Variables that are already set keep
/// their values.
pub fn add_env_file(file: &Path, variables: &mut Variables) -> Result<(), Problem> {
    if file.is_file() {
        let assignments = read_text(file).and_then(|text| dotenv::parse(&text));
        let assignments = assignments.map_err(|fault| Problem { file: file.into(), fault })?;
        dotenv::apply(&assignments, variables);
    }
    Ok(())
}

pub fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

/// What separates the files in `COMPOSE_FILE`.
pub fn separator(variables: &Variables) -> &str {
    value(variables, "COMPOSE_PATH_SEPARATOR").unwrap_or(DEFAULT_SEPARATOR)
}

/// The files that Compose's flags name. If a list is empty, Compose looks for its default files.
#[derive(Default)]
pub struct Named {
    /// The files given with `-f`.
    pub files: Vec<PathBuf>,
    /// The files given with `--env-file`.
    pub env_files: Vec<PathBuf>,
}

/// The files and variables that one run of Compose would load.
pub struct Invocation {
    /// The Compose files in order. The list is empty if Compose would find none.
    pub files: Vec<PathBuf>,
    pub variables: Variables,
}

impl Invocation {
    /// What Compose would load if it were started in `directory` with the flags `named`. The search
    /// for a default file stops at `root`, because a worktree may lie inside another checkout.
    pub fn at(
        directory: &Path,
        root: &Path,
        named: &Named,
        mut variables: Variables,
    ) -> Result<Self, Problem> {
        let env_files = match (&named.env_files[..], value(&variables, "COMPOSE_ENV_FILES")) {
            ([], Some(list)) => list.split(',').map(PathBuf::from).collect(),
            (files, _) => files.to_vec(),
        };
        for file in env_files.iter().rev() {
            add_env_file(&directory.join(file), &mut variables)?;
        }
        if env_files.is_empty() && named.files.is_empty() {
            add_env_file(&directory.join(".env"), &mut variables)?;
        }
        let files: Vec<PathBuf> = match (&named.files[..], value(&variables, FILE)) {
            ([_, ..], _) => named.files.iter().map(|file| directory.join(file)).collect(),
            ([], Some(list)) => {
                list.split(separator(&variables)).map(|file| directory.join(file)).collect()
            }
            ([], None) => {
                let inside = directory.ancestors().take_while(|it| it.starts_with(root));
                inside.map(default_files).find(|files| !files.is_empty()).unwrap_or_default()
            }
        };
        let files: Vec<PathBuf> = files.iter().map(|file| tidy(file)).collect();
        if let ([], Some(first)) = (&env_files[..], files.first()) {
            add_env_file(&first.with_file_name(".env"), &mut variables)?;
        }
        Ok(Self { files, variables })
    }
}

/// `path` without `.` and `..`. Compose also removes them without following symlinks.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part == std::path::Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
        tidy
    })
}
