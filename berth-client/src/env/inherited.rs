//! Variables that berth set earlier, perhaps for another checkout.

use std::env::{split_paths, var, var_os};
use std::path::PathBuf;

use berth_disk::git::GitCheckout;
use berth_proto::Result;
use berth_proto::ops::{CHECKOUT, Exports, ProjectList, WorktreesList};
use berth_proto::records::CheckoutPorts;

use crate::compose;
use crate::context::Context;
use crate::term::shell;

const PROJECT: &str = "BERTH_PROJECT";

/// Variables, each with the value to put back, or none to remove it.
pub type Undo = Vec<(String, Option<String>)>;

/// Returns the inherited variables that must not reach a command in the checkout `here`.
pub async fn stale(cx: &Context, here: Option<&CheckoutPorts>) -> Result<Undo> {
    let mut names = shell::inherited_exports();
    if names.is_empty()
        && let Ok(project) = var(PROJECT)
    {
        names = unlisted(cx, &project, here).await?;
    }
    names.push(shell::EXPORTS.into());
    Ok(names.into_iter().map(|name| (name, None)).chain(compose_variables(cx)).collect())
}

/// Returns the changes that give a command the variables of the context's checkout.
pub async fn renewed(cx: &Context) -> Result<Undo> {
    let mut exported = cx.daemon.call(&Exports {}).await?;
    let is_inherited = |name: &str| var(name).ok().as_ref() == exported.variables.get(name);
    let mut changes = Undo::new();
    if is_inherited(CHECKOUT) && is_inherited(PROJECT) {
        // A value that differs from berth's was set on purpose.
        exported.variables.retain(|name, _| var(name).is_err());
    } else {
        changes = stale(cx, exported.checkout.as_ref()).await?;
        exported.variables = shell::with_manifest(exported.variables);
    }
    changes.extend(exported.variables.into_iter().map(|(name, value)| (name, Some(value))));
    Ok(changes)
}

/// Returns Compose's variables as the user had them, if they now hold another checkout's override.
pub fn compose_variables(cx: &Context) -> Undo {
    let Override::Foreign(_) = Override::inherited(cx) else { return Undo::new() };
    let mut earlier = compose::before_override(&cx.paths);
    compose::VARIABLES.map(|name| (name.into(), earlier.remove(name))).into()
}

/// Variables that came without their list, as from a dotenv file, are known by their values.
async fn unlisted(
    cx: &Context,
    project: &str,
    here: Option<&CheckoutPorts>,
) -> Result<Vec<String>> {
    let worktrees = cx.daemon.call(&WorktreesList::default()).await?;
    let others = worktrees.into_iter().map(|it| it.checkout).filter(|checkout| {
        checkout.project.as_str() == project
            && here.is_none_or(|here| here.worktree != checkout.worktree)
    });
    let mut names: Vec<String> = others
        .flat_map(|checkout| checkout.ports)
        .filter(|role| var(&role.env).is_ok_and(|value| value == role.port.to_string()))
        .map(|role| role.env)
        .collect();
    if !names.is_empty() {
        let projects = cx.daemon.call(&ProjectList {}).await?.into_iter();
        let theirs = projects.filter(|it| it.name.as_str() == project);
        names.extend(theirs.flat_map(|it| it.env.into_keys()));
    }
    names.extend([PROJECT.into(), "BERTH_BLOCK".into()]);
    Ok(names)
}

/// Whose Compose override `COMPOSE_FILE` names.
#[derive(PartialEq)]
pub enum Override {
    None,
    Own,
    /// It is the override of the Compose project in this directory, in another checkout.
    Foreign(PathBuf),
}

impl Override {
    pub fn inherited(cx: &Context) -> Self {
        let files: Vec<PathBuf> = split_paths(&var_os(compose::FILE).unwrap_or_default()).collect();
        if !files.iter().any(|file| compose::Store(&cx.paths).holds(file)) {
            return Self::None;
        }
        // The first file is the project's own.
        let Some(project) = files.first().and_then(|file| file.parent()) else { return Self::None };
        let is_here = cx.directory().is_ok_and(|here| match GitCheckout::around(here) {
            Some(checkout) => {
                cx.without_hanging(|| GitCheckout::around(project)).flatten() == Some(checkout)
            }
            None => here.starts_with(project),
        });
        if is_here { Self::Own } else { Self::Foreign(project.into()) }
    }
}
