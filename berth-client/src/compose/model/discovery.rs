//! Which files Compose loads, and with which variables.

use std::path::{Path, PathBuf};

use berth_proto::records::Variables;

use super::{FILE, generated};
use crate::repo::findings::Problem;
use crate::repo::syntax::{dotenv, read_text};

pub const DEFAULT_SEPARATOR: &str = ":";

/// The file names that Compose looks for, in its order of preference.
pub const DEFAULT_NAMES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
pub const OVERRIDE_NAMES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];

/// Whether a reading includes what `berth compose --write` has put in the checkout.
#[derive(Clone, Copy, PartialEq)]
enum Generated {
    Ignored,
    Read,
}

impl Generated {
    fn admits(self, file: &Path) -> bool {
        self == Self::Read || !generated::is_override(file)
    }

    fn default_files(self, directory: &Path) -> Vec<PathBuf> {
        let first = |names: [&str; 4]| {
            names.map(|it| directory.join(it)).into_iter().find(|it| it.exists() && self.admits(it))
        };
        let Some(base) = first(DEFAULT_NAMES) else { return Vec::new() };
        [base].into_iter().chain(first(OVERRIDE_NAMES)).collect()
    }

    fn add_env_file(self, file: &Path, variables: &mut Variables) -> Result<(), Problem> {
        if file.is_file() {
            let assignments = read_text(file).and_then(|text| match self {
                Self::Read => dotenv::parse(&text),
                Self::Ignored => dotenv::parse(&generated::without_lines(&text)),
            });
            let assignments = assignments.map_err(|fault| Problem { file: file.into(), fault })?;
            dotenv::apply(&assignments, variables);
        }
        Ok(())
    }
}

/// The repository's files that Compose loads in `directory` when no flag or variable names any.
pub fn default_files(directory: &Path) -> Vec<PathBuf> {
    Generated::Ignored.default_files(directory)
}

/// Adds the variables of the `.env` file `file`, if it exists. Variables that are already set keep
/// their values.
pub fn add_env_file(file: &Path, variables: &mut Variables) -> Result<(), Problem> {
    Generated::Ignored.add_env_file(file, variables)
}

pub fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

/// What separates the files in `COMPOSE_FILE`.
pub fn separator(variables: &Variables) -> &str {
    value(variables, "COMPOSE_PATH_SEPARATOR").unwrap_or(DEFAULT_SEPARATOR)
}

/// The paths that Compose's flags name. Compose has a default for each that is left out.
#[derive(Clone, Default, PartialEq)]
pub struct Named {
    /// The files given with `-f`.
    pub files: Vec<PathBuf>,
    /// The files given with `--env-file`.
    pub env_files: Vec<PathBuf>,
    pub project_directory: Option<PathBuf>,
}

/// The files and variables that one run of Compose would load.
#[derive(Default)]
pub struct Invocation {
    /// The Compose files in order. The list is empty if Compose would find none.
    pub files: Vec<PathBuf>,
    /// The project's directory, which gives it its default name and its `.env`.
    pub directory: PathBuf,
    pub variables: Variables,
}

impl Invocation {
    /// What Compose would load without berth, if it were started in `directory` with the flags
    /// `named`. The search for a default file stops at `root`, because a worktree may lie inside
    /// another checkout.
    pub fn at(
        directory: &Path,
        root: &Path,
        named: &Named,
        variables: Variables,
    ) -> Result<Self, Problem> {
        Self::find(directory, root, named, variables, Generated::Ignored)
    }

    /// What a bare `docker compose` loads from `directory` itself, in a terminal without berth.
    pub fn plain(directory: &Path) -> Result<Self, Problem> {
        Self::find(directory, directory, &Named::default(), Variables::new(), Generated::Read)
    }

    fn find(
        directory: &Path,
        root: &Path,
        named: &Named,
        mut variables: Variables,
        generated: Generated,
    ) -> Result<Self, Problem> {
        let resolve = |path: &Path| tidy(&directory.join(path));
        let env_files = match (&named.env_files[..], value(&variables, "COMPOSE_ENV_FILES")) {
            ([], Some(list)) => list.split(',').map(PathBuf::from).collect(),
            (files, _) => files.to_vec(),
        };
        for file in env_files.iter().rev() {
            generated.add_env_file(&resolve(file), &mut variables)?;
        }
        let is_disabled = value(&variables, "COMPOSE_DISABLE_ENV_FILE")
            .is_some_and(|it| ["1", "t", "true"].contains(&&*it.to_lowercase()));
        let add_dotenv = |directory: &Path, variables: &mut Variables| match &env_files[..] {
            [] if !is_disabled => generated.add_env_file(&directory.join(".env"), variables),
            _ => Ok(()),
        };

        let chosen = named.project_directory.as_deref().map(resolve);
        let start = chosen.as_deref().unwrap_or(directory);
        if named.files.is_empty() {
            add_dotenv(start, &mut variables)?;
        }
        let mut files: Vec<PathBuf> = match (&named.files[..], value(&variables, FILE)) {
            ([_, ..], _) => named.files.iter().map(|file| resolve(file)).collect(),
            ([], Some(list)) => {
                list.split(separator(&variables)).map(|file| resolve(file.as_ref())).collect()
            }
            ([], None) => {
                let inside = start.ancestors().take_while(|it| it.starts_with(root));
                let mut found = inside.map(|it| generated.default_files(it));
                found.find(|files| !files.is_empty()).unwrap_or_default()
            }
        };
        files.retain(|file| generated.admits(file));
        let beside_first = files.first().and_then(|file| file.parent());
        let directory = chosen.as_deref().or(beside_first).unwrap_or(directory).to_owned();
        add_dotenv(&directory, &mut variables)?;
        Ok(Self { files, directory, variables })
    }
}

/// `path` without `.` and `..`. Compose also removes them without following symlinks.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part == std::path::Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
        tidy
    })
}
