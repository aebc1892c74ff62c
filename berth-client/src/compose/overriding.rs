//! Writing the override that moves a Compose project to this checkout's name and ports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use berth_disk::git::GitCheckout;
use berth_disk::paths::Paths;
use berth_proto::ops::{Env, MoveRoles, RecordStack, Routes, ShowPolicy};
use berth_proto::records::{CheckoutPorts, Variables};
use berth_proto::text::{list, shell_word};
use berth_proto::{Error, Port, Result};

use super::advice::{self, Clients};
use super::plan::Plan;
use super::separation::Separator;
use super::stack::{NameParts, Stack};
use super::store::{self, OverrideRecord, Store, VARIABLES};
use super::to_host::RealPorts;
use crate::compose::model::discovery::{self, Named};
use crate::compose::model::project::Project;
use crate::compose::model::survey::Survey;
use crate::compose::model::{FILE, PROJECT_NAME, roles};
use crate::context::Context;
use crate::repo::findings::{Findings, Problem, Setting, relative};
use crate::repo::walk;
use crate::term::output;

/// A written override, and how to make Compose use it.
pub struct Override {
    pub checkout: NameParts,
    pub stack: Stack,
    /// The path of the override file, in the state directory.
    pub file: PathBuf,
    pub text: String,
    /// The text for a Compose that cannot be given the project's name.
    pub text_without_name: String,
    plan: Plan,
    warnings: BTreeSet<String>,
}

impl Override {
    /// Writes the context's checkout's override for Compose that is started in `directory` with the
    /// flags `named`.
    pub async fn write(cx: &Context, directory: &Path, named: &Named) -> Result<Self> {
        let environment = Store(&cx.paths).users_environment(directory);
        Self::write_with(cx, directory, named, environment).await
    }

    /// Like [`Override::write`], with `environment` in place of this process's.
    pub async fn write_with(
        cx: &Context,
        directory: &Path,
        named: &Named,
        mut environment: Variables,
    ) -> Result<Self> {
        let ports = cx.daemon.call(&Env {}).await?.checkout;
        let checkout = NameParts::of(cx, &ports).await?;
        let root = &checkout.root;
        let mut named = named.clone();
        named.files.retain(|file| !store::is_override(file));
        let mut stack = Stack::load(&checkout, directory, &named, environment.clone())
            .map_err(|problem| unreadable(&problem, root))?;
        let survey = survey(root);
        if stack.invocation.files.is_empty() {
            return Err(no_file(directory, &survey));
        }
        if let Some(problem) = stack.project.errors.first() {
            return Err(unreadable(problem, root));
        }
        let gaps = std::mem::take(&mut stack.project.gaps);
        let project = &stack.project;

        let roles = roles::assign(&survey.services_with(project));
        let mut plan = Plan::new(project, roles, &shared_ports(cx, &ports).await?);
        let roles = plan.roles.values().cloned().collect();
        let moved = cx.daemon.call(&MoveRoles { roles, others: plan.others.clone() }).await?;
        plan.on_host = RealPorts::find(cx, project).await?;
        let recording = RecordStack {
            project: stack.name.clone(),
            moved: Some(plan.old_ports()),
            others: survey.everyday().iter().map(|it| checkout.name_of(it)).collect(),
        };
        cx.daemon.call(&recording).await?;

        let prefix = Some(&*stack.name).filter(|_| !checkout.keeps_names());
        let separator = Separator { project, siblings: survey.everyday(), root, prefix };
        let text_without_name = plan.write(project, &moved.checkout, &separator.separate_volumes());
        let apart = separator.separate();
        let text = plan.write(project, &moved.checkout, &apart);
        environment.retain(|name, _| VARIABLES.contains(&name.as_str()));
        let record = OverrideRecord {
            files: stack.invocation.files.iter().map(|it| it.to_string_lossy().into()).collect(),
            project_name: stack.name.clone(),
            replaced: environment,
        };
        let file = Store(&cx.paths).save(&record, &text)?;

        let clients = Clients { plan: &plan, environment: &moved };
        let problems = [
            gaps,
            advice::unmoved(project),
            apart.warnings,
            clients.in_containers(project),
            clients.handed_host_ports(project),
        ];
        let warnings = problems.iter().flatten().map(|it| it.describe(root)).collect();
        Ok(Self { checkout, stack, file, text, text_without_name, plan, warnings })
    }

    /// Prints what the override cannot mend.
    pub fn warn(&self) {
        self.warnings.iter().for_each(|warning| output::warn(warning));
    }

    /// Prints which of the repository's `settings` name a moved port that no longer leads here.
    pub async fn warn_of_settings(&self, cx: &Context, settings: &[Setting]) -> Result<()> {
        let projects = cx.daemon.call(&Routes::default()).await?;
        let numbers = projects.into_iter().filter(|it| it.here).flat_map(|it| it.numbers);
        let routed = Vec::from_iter(numbers.filter(|it| it.held_by.is_none()).map(|it| it.number));
        let clients = Clients { plan: &self.plan, environment: &cx.daemon.call(&Env {}).await? };
        for problem in clients.on_host(settings, &routed) {
            output::warn(&problem.describe(&self.checkout.root));
        }
        Ok(())
    }

    pub fn warn_of_podman_compose(&self) {
        for problem in advice::beyond_podman_compose(&self.stack.project, &self.plan) {
            output::warn(&problem.describe(&self.checkout.root));
        }
    }

    /// [`VARIABLES`] with their values.
    pub fn variables(&self) -> Result<Variables> {
        let files = self.stack.invocation.files.iter().chain([&self.file]);
        let files = self.file_list(files.map(PathBuf::as_path))?;
        Ok([(FILE.into(), files), (PROJECT_NAME.into(), self.stack.name.clone())].into())
    }

    /// `files` as a value for `COMPOSE_FILE`.
    pub fn file_list<'a>(&self, files: impl Iterator<Item = &'a Path>) -> Result<String> {
        let separator = discovery::separator(&self.stack.invocation.variables);
        let paths = files.map(|file| {
            file.to_str().filter(|path| !path.contains(separator)).ok_or_else(|| {
                Error::failed(format!("{FILE} cannot hold the path {}", file.display())).hint(format!(
                    "It must be UTF-8 and have no `{separator}`. COMPOSE_PATH_SEPARATOR chooses another separator."
                ))
            })
        });
        Ok(paths.collect::<Result<Vec<_>>>()?.join(separator))
    }
}

/// What can be had for a command when no override can be written, as when the daemon is away.
pub enum Fallback {
    /// The last override that was written for the same files.
    Earlier(Box<Override>),
    /// A project name that keeps a linked worktree away from the main checkout's stack.
    Name(String),
    Nothing,
}

impl Fallback {
    pub fn find(paths: &Paths, git: &GitCheckout, directory: &Path, named: &Named) -> Self {
        let (checkout, store) = (NameParts::presumed(git), Store(paths));
        let loaded = Stack::load(&checkout, directory, named, store.users_environment(directory));
        let name = match loaded {
            Ok(stack) => match store.earlier(&stack.invocation.files, &stack.name) {
                Some((file, name)) => {
                    let (stack, plan) = (Stack { name, ..stack }, Plan::default());
                    let (text, text_without_name, warnings) = Default::default();
                    let earlier =
                        Override { checkout, stack, file, text, text_without_name, plan, warnings };
                    return Self::Earlier(Box::new(earlier));
                }
                None => stack.name,
            },
            Err(_) => {
                checkout.name_of(&Project { directory: directory.into(), ..Project::default() })
            }
        };
        if checkout.keeps_names() { Self::Nothing } else { Self::Name(name) }
    }
}

/// Every Compose project of the checkout at `root`.
fn survey(root: &Path) -> Survey {
    let mut findings = Findings::default();
    let files = walk::files(root, &mut findings.problems);
    Survey::of(root, &files, &mut findings)
}

/// The ports of the shared stacks that this project owns, or that have no owner. They are not
/// moved. If another project owns a stack, the same number here is only a coincidence.
async fn shared_ports(cx: &Context, checkout: &CheckoutPorts) -> Result<Vec<Port>> {
    let stacks = cx.daemon.call(&ShowPolicy {}).await?.shared.into_values();
    let own = stacks.filter(|stack| stack.owner.as_ref().is_none_or(|it| *it == checkout.project));
    Ok(own.flat_map(|stack| stack.ports.into_values()).collect())
}

fn unreadable(problem: &Problem, root: &Path) -> Error {
    Error::invalid(problem.describe(root))
        .hint("No override was written. Fix the file and try again.")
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
