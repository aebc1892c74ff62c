//! Moving a Compose project's published ports to this checkout's.

mod advice;
mod naming;
mod plan;
mod store;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use berth_proto::git::GitCheckout;
use berth_proto::ops::{Env, MoveRoles, ShowPolicy};
use berth_proto::paths::Paths;
use berth_proto::records::{CheckoutPorts, Variables};
use berth_proto::text::{list, shell_word};
use berth_proto::{Error, Port, Result};

use self::advice::Clients;
use self::plan::Plan;
use self::store::OverrideRecord;
pub use self::store::Store;
use crate::context::Context;
pub use crate::repo::compose::FILE;
use crate::repo::compose::discovery::Invocation;
pub use crate::repo::compose::discovery::Named;
use crate::repo::compose::project::Project;
use crate::repo::compose::survey::Survey;
use crate::repo::compose::{PROJECT_NAME, discovery, roles};
use crate::repo::findings::{Problem, relative};
use crate::repo::scan::Reading;
use crate::repo::walk::name_of;
use crate::term::output;
use crate::term::shell;

/// The variables that make Compose use the override.
pub const VARIABLES: [&str; 2] = [FILE, PROJECT_NAME];

/// A written override, and how to make Compose use it.
pub struct Override {
    /// The path of the override file.
    pub file: PathBuf,
    /// Every file that Compose must load, in order: the project's own, then [`Override::file`].
    pub files: Vec<PathBuf>,
    pub project_name: String,
    /// What Compose expects between the files in `COMPOSE_FILE`.
    separator: String,
}

impl Override {
    /// [`VARIABLES`] with their values.
    pub fn variables(&self) -> Result<Variables> {
        let paths = self.files.iter().map(|file| {
            file.to_str().filter(|path| !path.contains(&self.separator)).ok_or_else(|| {
                Error::failed(format!("{FILE} cannot hold the path {}", file.display())).hint(format!(
                    "It must be UTF-8 and have no `{}`. COMPOSE_PATH_SEPARATOR chooses another separator.",
                    self.separator
                ))
            })
        });
        let files = paths.collect::<Result<Vec<_>>>()?.join(&self.separator);
        Ok([(FILE.into(), files), (PROJECT_NAME.into(), self.project_name.clone())].into())
    }
}

/// Writes this checkout's override, prints its warnings, and returns [`VARIABLES`] with values.
pub async fn write_override(cx: &Context) -> Result<Variables> {
    write_override_for(cx, Named::default()).await?.variables()
}

/// Writes the override for Compose started with the flags `named`, and prints its warnings.
pub async fn write_override_for(cx: &Context, mut named: Named) -> Result<Override> {
    let checkout = cx.daemon.call(&Env {}).await?.checkout;
    let git = GitCheckout::around(cx.directory()?);
    let root = git.as_ref().map_or(Path::new(&checkout.worktree), |git| &git.root);
    let store = Store(&cx.paths);
    let mut environment = users_environment(cx.directory()?, root, &store);
    named.files.retain(|file| !store::is_override(file));
    let Invocation { mut files, variables } =
        Invocation::at(cx.directory()?, root, &named, environment.clone())
            .map_err(|problem| unreadable(&problem, root))?;
    let reading = Reading::of(root);
    if files.is_empty() {
        return Err(no_file(cx.directory()?, &reading.compose));
    }
    let mut project = Project::load(&files, &variables);
    if let Some(problem) = project.errors.first() {
        return Err(unreadable(problem, root));
    }

    let roles = roles::assign(&reading.compose.services_with(&project));
    let plan = Plan::new(&project, roles, &shared_ports(cx, &checkout).await?);
    let request =
        MoveRoles { roles: plan.roles.values().cloned().collect(), others: plan.others.clone() };
    let moved = cx.daemon.call(&request).await?;

    environment.retain(|name, _| VARIABLES.contains(&name.as_str()));
    let record = OverrideRecord {
        files: files.iter().map(|file| file.to_string_lossy().into()).collect(),
        project_name: project_name(&project, &variables, git.as_ref(), &checkout),
        replaced: environment,
    };
    let file = store.save(&record, &plan.write(&project, &moved.checkout))?;

    let clients = Clients { plan: &plan, environment: &moved };
    let problems = [
        std::mem::take(&mut project.gaps),
        advice::clashes(&project),
        clients.on_host(&reading.findings.settings),
        clients.in_containers(&project),
        clients.handed_host_ports(&project),
    ];
    let warnings: BTreeSet<_> = problems.iter().flatten().map(|it| it.describe(root)).collect();
    warnings.iter().for_each(|warning| output::warn(warning));

    files.push(file.clone());
    let separator = discovery::separator(&variables).into();
    Ok(Override { file, files, project_name: record.project_name, separator })
}

/// Which of [`VARIABLES`] the user had set before the override that this process inherited.
pub fn before_override(paths: &Paths) -> Variables {
    let set = VARIABLES.iter().filter_map(|it| Some((it.to_string(), std::env::var(it).ok()?)));
    let mut variables = set.collect();
    Store(paths).undo(&mut variables, discovery::DEFAULT_SEPARATOR);
    variables
}

/// This process's environment without what berth exported, whether for this checkout or another.
fn users_environment(directory: &Path, root: &Path, store: &Store<'_>) -> Variables {
    let all = std::env::vars_os();
    let text =
        all.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut environment: Variables = text.collect();
    let exports = shell::inherited_exports();
    environment.retain(|name, _| VARIABLES.contains(&name.as_str()) || !exports.contains(name));
    // The separator in `COMPOSE_FILE` may be set in `.env`, so that file is read first.
    let as_is = Invocation::at(directory, root, &Named::default(), environment.clone());
    let as_is = as_is.map(|invocation| invocation.variables).unwrap_or_default();
    store.undo(&mut environment, discovery::separator(&as_is));
    environment
}

/// The ports of the shared stacks that this project owns, or that have no owner. They are not
/// moved. If another project owns a stack, the same number here is only a coincidence.
async fn shared_ports(cx: &Context, checkout: &CheckoutPorts) -> Result<Vec<Port>> {
    let stacks = cx.daemon.call(&ShowPolicy {}).await?.shared.into_values();
    let own = stacks.filter(|stack| stack.owner.as_ref().is_none_or(|it| *it == checkout.project));
    Ok(own.flat_map(|stack| stack.ports.into_values()).collect())
}

/// The Compose project's name in this checkout. The main checkout keeps the name that Compose gives
/// it, and so keeps its volumes.
fn project_name(
    project: &Project,
    variables: &Variables,
    git: Option<&GitCheckout>,
    checkout: &CheckoutPorts,
) -> String {
    let chosen = discovery::value(variables, PROJECT_NAME).or(project.name.as_deref());
    let directory = name_of(&project.directory);
    match git.filter(|git| git.is_linked() && checkout.slot != Some(0)) {
        Some(git) => {
            let default =
                if project.directory == git.root { checkout.project.as_str() } else { &directory };
            naming::for_worktree(chosen.unwrap_or(default), &checkout.project, &git.name())
        }
        None => Some(naming::normalise(chosen.unwrap_or(&directory)))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| naming::normalise(checkout.project.as_str())),
    }
}

fn unreadable(problem: &Problem, root: &Path) -> Error {
    Error::invalid(problem.describe(root))
        .hint("No override was written. Mend the file and try again.")
}

fn no_file(directory: &Path, survey: &Survey) -> Error {
    let error = Error::not_found(format!(
        "there is no Compose file in {} or above it in the checkout",
        directory.display()
    ));
    let others: Vec<_> =
        survey.entry_files.iter().take(5).map(|it| relative(it, directory)).collect();
    error.hint(match others.first() {
        Some(first) => {
            format!(
                "The checkout has {}. Name one: export {FILE}={}",
                list(&others),
                shell_word(first)
            )
        }
        None => format!("Compose looks for {}.", list(discovery::DEFAULT_NAMES)),
    })
}
