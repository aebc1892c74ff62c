//! What Compose does in a terminal that has nothing of berth's, and which checkouts that confuses.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use berth_disk::files::real_path;
use berth_disk::git::{GitCheckout, read_pointer};
use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::ops::{Env, RecordStack};
use berth_proto::records::Variables;
use berth_proto::text::list;
use indexmap::IndexSet;
use serde::Serialize;

use super::stack::{NameParts, Stack, directories, main_of, nearby, own_name, plain};
use super::{in_checkout, shims};
use crate::compose::model::discovery::Named;
use crate::compose::model::project::Project;
use crate::context::Context;
use crate::repo::findings::relative;

const MOST_NAMED_CHECKOUTS: usize = 3;

/// How one of a checkout's Compose projects stands.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub directory: PathBuf,
    /// The name that berth gives it in this checkout.
    pub project: String,
    /// The name that it has for Compose in a terminal without berth.
    pub plain_project: String,
    /// The override that berth has put in the directory.
    pub written: Option<PathBuf>,
}

/// Each Compose project that a bare `docker compose up` starts in the context's checkout.
pub async fn standings(cx: &Context) -> Result<Vec<Standing>> {
    let checkout = NameParts::of(cx, &cx.daemon.call(&Env {}).await?.checkout).await?;
    let root = &checkout.root;
    let standing = |directory: PathBuf| {
        let stack = Stack::load(&checkout, &directory, &Named::default(), Variables::new());
        Some(Standing {
            project: stack.ok()?.name,
            plain_project: own_name(&plain(&directory)?),
            written: in_checkout::written_in(&directory),
            directory,
        })
    };
    Ok(directories(root).into_iter().filter_map(standing).collect())
}

/// Tells the daemon the names of the main checkout's projects, so that it notices when a worktree
/// recreates a stack that has never been started through berth.
pub async fn record_main(cx: &Context) -> Result<()> {
    let git = GitCheckout::around(cx.directory()?);
    let Some(main) = git.as_ref().and_then(main_of) else { return Ok(()) };
    let projects = nearby(&main.root).into_iter().filter_map(|it| plain(&it));
    let names: Vec<_> = projects.map(|it| own_name(&it)).filter(|it| !it.is_empty()).collect();
    let daemon = cx.daemon.clone().about(&main.root);
    for name in &names {
        let recording = RecordStack { project: name.clone(), moved: None, others: names.clone() };
        daemon.call(&recording).await?;
    }
    Ok(())
}

/// What plain Compose would do wrong in any checkout of the repository that the context is in.
/// These are the checkouts that berth has not met yet, or could not prepare.
pub fn plain_warnings(cx: &Context) -> Vec<String> {
    let git = cx.directory().ok().filter(|_| !shims::installed().is_empty());
    let Some(git) = git.and_then(GitCheckout::around) else { return Vec::new() };
    let roots = checkouts(&git, cx);
    let directories = match roots.len() {
        1 => IndexSet::from([git.root.clone()]),
        _ => nearby(&git.root),
    };
    let mut warnings = Vec::new();
    for inside in directories.iter().filter_map(|it| it.strip_prefix(&git.root).ok()) {
        let mut bearers: BTreeMap<String, (Project, Vec<&Path>)> = BTreeMap::new();
        for root in &roots {
            let directory: PathBuf = root.iter().chain(inside).collect();
            warnings.extend(outdated(&directory, root, &cx.paths));
            if let Some(project) = (roots.len() > 1).then(|| plain(&directory)).flatten() {
                bearers.entry(own_name(&project)).or_insert((project, Vec::new())).1.push(root);
            }
        }
        bearers.retain(|_, (_, roots)| roots.len() > 1);
        warnings.extend(
            bearers.iter().map(|(name, (project, roots))| {
                sharing(name, project, roots, &git.root, &cx.paths)
            }),
        );
    }
    warnings
}

/// The roots of the repository's checkouts, with the main one first.
fn checkouts(git: &GitCheckout, cx: &Context) -> IndexSet<PathBuf> {
    let entries = fs::read_dir(git.common_dir.join("worktrees")).into_iter().flatten().flatten();
    let mut linked: Vec<PathBuf> = entries
        .filter_map(|entry| read_pointer(&entry.path().join("gitdir"), ""))
        .filter_map(|dot_git| cx.without_hanging(|| real_path(dot_git.parent()?).ok())?)
        .collect();
    linked.sort();
    main_of(git).map(|it| it.root).into_iter().chain(linked).chain([git.root.clone()]).collect()
}

fn outdated(directory: &Path, root: &Path, paths: &Paths) -> Option<String> {
    let file = relative(&in_checkout::outdated_in(directory, root)?, directory);
    Some(format!(
        "the Compose files in {} have changed since {file} was written; run `berth compose \
         --write` there",
        paths.abbreviate(directory),
    ))
}

/// `roots` are the checkouts that call `project` by `name`. The first of them may keep the name.
fn sharing(name: &str, project: &Project, roots: &[&Path], here: &Path, paths: &Paths) -> String {
    let mut others = roots[1..].to_vec();
    others.sort_by_key(|root| *root != here);
    let mut named = list(others.iter().take(MOST_NAMED_CHECKOUTS).map(|it| paths.abbreviate(it)));
    if others.len() > MOST_NAMED_CHECKOUTS {
        named += &format!(" and {} more", others.len() - MOST_NAMED_CHECKOUTS);
    }
    let own = project.volumes.iter().filter(|(_, volume)| volume.external.is_none());
    let volumes: Vec<String> = own
        .map(|(key, it)| it.fixed_name.clone().map_or(format!("{name}_{key}"), |(fixed, _)| fixed))
        .collect();
    let data = match &volumes[..] {
        [] => String::new(),
        _ => format!(" and the data in {}", list(&volumes)),
    };
    let first = paths.abbreviate(roots[0]);
    format!(
        "{first} shares the Compose project {name} with {named}: in a terminal without berth, \
         `docker compose down -v` there would remove {first}'s containers{data}; run `berth \
         compose --write` in {}",
        if others.len() == 1 { &named } else { "each of them" }
    )
}
