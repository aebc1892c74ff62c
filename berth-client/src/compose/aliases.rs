//! Making a name of the main checkout's mean the worktree's own project, container or volume.
//!
//! A repository's scripts spell out such names, as in `-p shop` and `docker exec shop-db-1`. Any
//! other name is left as it is, so that a person can still reach any stack.

use std::ffi::OsString;

use berth_disk::git::GitCheckout;
use berth_programs::arguments::{Names, leading_options};
use berth_proto::Code;
use berth_proto::ops::{Env, Stacks};
use berth_proto::records::Variables;

use super::model::discovery::Named;
use super::separation::Separator;
use super::stack::{NameParts, Stack, nearby};
use super::{SWITCH, is_switched_off, main_of, remote};
use crate::context::Context;
use crate::pattern::regex;
use crate::repo::git;
use crate::term::output;

/// The engine's verbs whose operands are containers. The shim has the same list.
const VERBS: Names =
    Names("attach cp exec inspect kill logs pause port restart rm start stop top unpause wait");
const VALUED: Names = Names(
    "-e --env --env-file -u --user -w --workdir --detach-keys --since --until -n --tail -s \
     --signal --time --timeout --format --type",
);

/// A linked worktree's stacks, each with the name that it has in the main checkout.
struct Counterparts {
    git: GitCheckout,
    checkout: NameParts,
    stacks: Vec<(String, Stack)>,
}

impl Counterparts {
    async fn of(cx: &Context) -> Option<Self> {
        let directory = cx.directory().ok().filter(|_| !is_switched_off())?;
        let git = GitCheckout::around(directory).filter(GitCheckout::is_linked)?;
        let checkout = match cx.daemon.call(&Env {}).await {
            Ok(env) => NameParts::new(directory, &env.checkout),
            Err(error) if error.code == Code::NoPorts => return None,
            Err(_) => NameParts::presumed(&git),
        };
        let pair = |directory: std::path::PathBuf| {
            let stack = Stack::load(&checkout, &directory, &Named::default(), Variables::new());
            let stack = stack.ok()?;
            Some((stack.name_in_main(&git, &directory)?, stack))
        };
        let stacks = nearby(&git.root).into_iter().filter_map(pair).collect();
        (!checkout.keeps_names()).then_some(Self { git, checkout, stacks })
    }

    fn container(&self, name: &str) -> Option<String> {
        self.stacks.iter().find_map(|(mains, stack)| {
            let numbered = regex!(r"^[-_](.+)[-_]\d+$");
            let rest = name.strip_prefix(mains).filter(|rest| {
                numbered
                    .captures(rest)
                    .is_some_and(|it| stack.project.services.contains_key(&it[1]))
            });
            let fixed = || {
                let mut services = stack.project.services.values();
                let is_named = |it: &(String, _)| it.0 == name;
                let service =
                    services.find(|it| it.container_name.as_ref().is_some_and(is_named))?;
                let apart = self.separator(stack).separate();
                Some(apart.services.get(&service.name)?.get("container_name")?.as_str()?.into())
            };
            rest.map(|rest| format!("{}{rest}", stack.name)).or_else(fixed)
        })
    }

    fn volume(&self, name: &str) -> Option<String> {
        self.stacks.iter().find_map(|(mains, stack)| {
            let mut own = stack.project.volumes.iter().filter(|(_, it)| it.external.is_none());
            own.find_map(|(key, volume)| match &volume.fixed_name {
                None => (name == format!("{mains}_{key}")).then(|| format!("{}_{key}", stack.name)),
                Some((fixed, _)) if fixed == name => {
                    let apart = self.separator(stack).separate();
                    Some(apart.volumes.get(key)?.get("name")?.as_str()?.into())
                }
                Some(_) => None,
            })
        })
    }

    fn separator<'a>(&'a self, stack: &'a Stack) -> Separator<'a> {
        let Stack { project, name, .. } = stack;
        Separator { project, siblings: &[], root: &self.git.root, prefix: Some(name) }
    }

    async fn project(&self, cx: &Context, name: &str) -> Option<String> {
        let is_valid = regex!("^[a-z0-9][a-z0-9_-]*$").is_match(name);
        if !is_valid || self.stacks.iter().any(|(_, stack)| stack.name == name) {
            return None;
        }
        if let Some((_, stack)) = self.stacks.iter().find(|(mains, _)| mains == name) {
            return Some(stack.name.clone());
        }
        // A name that the repository spells out is the main checkout's even while its stack is
        // down.
        let spelled =
            format!(r#"(compose.*[[:space:]]-p|project[-_a-z]*)[- =:?"']+{name}([^-_a-z0-9]|$)"#);
        let is_running = async || {
            cx.daemon.call(&Stacks {}).await.is_ok_and(|it| it.mains.iter().any(|it| it == name))
        };
        let is_mains = git::mentions(&main_of(&self.git).unwrap_or(self.git.clone()), &spelled)
            || is_running().await;
        is_mains.then(|| self.checkout.name_for(name))
    }
}

/// This worktree's name for the project that `-p NAME` means in the main checkout.
pub async fn project(cx: &Context, name: &str) -> Option<String> {
    let own = Counterparts::of(cx).await?.project(cx, name).await?;
    announce(name, &own);
    Some(own)
}

/// Renames the containers or volumes in an engine's command, which starts with the program.
pub async fn rename_operands(cx: &Context, command: &mut [OsString]) {
    let words = Vec::from_iter(command.iter().map(|it| it.to_string_lossy().into_owned()));
    let Some((verb, operands)) = operands(&words) else { return };
    let Some(counterparts) = Counterparts::of(cx).await else { return };
    let renamed = operands.into_iter().filter_map(|index| {
        let word = words.get(index)?;
        let name = if verb == "cp" { word.split_once(':')?.0 } else { word };
        let own = match verb {
            "volume" => counterparts.volume(name),
            _ => counterparts.container(name),
        };
        Some((index, name, own?))
    });
    let renamed = Vec::from_iter(renamed);
    if !renamed.is_empty() && !remote::is_remote(command) {
        for (index, name, own) in renamed {
            announce(name, &own);
            command[index] = words[index].replacen(name, &own, 1).into();
        }
    }
}

/// The verb of an engine's command, and the index of each word that may name one of its objects.
fn operands(words: &[String]) -> Option<(&str, Vec<usize>)> {
    let rest = leading_options(words.get(1..)?, remote::is_valued).1;
    let (verb, rest) = match rest {
        [noun, verb, rest @ ..] if noun == "volume" && ["rm", "inspect"].contains(&&**verb) => {
            (noun, rest)
        }
        [noun, verb, rest @ ..] if noun == "container" && VERBS.contains(verb) => (verb, rest),
        [verb, rest @ ..] if VERBS.contains(verb) => (verb, rest),
        _ => return None,
    };
    let is_valued =
        |it: &str| VALUED.contains(it) || (verb == "exec" && regex!("^-[dit]+[euw]$").is_match(it));
    let is_operand =
        |index: &usize| !words[*index].starts_with('-') && !is_valued(&words[index - 1]);
    let all = (words.len() - rest.len()..words.len()).filter(is_operand);
    // What follows the container in `exec` is a command of its own.
    Some((verb, all.take(if verb == "exec" { 1 } else { usize::MAX }).collect()))
}

fn announce(name: &str, own: &str) {
    output::note(&format!(
        "{name} is the main checkout's, so here it means {own}; {SWITCH}=off takes it literally"
    ));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_options_value_and_an_inner_command_name_no_container() {
        let named = |line: &str| {
            let words = Vec::from_iter(line.split(' ').map(String::from));
            operands(&words).map(|(_, indices)| indices)
        };
        assert_eq!(named("docker exec -itu db db psql db"), Some(vec![4]));
        assert_eq!(named("docker --context db container rm -f db web"), Some(vec![6, 7]));
        assert_eq!(named("docker run --name db exec"), None);
    }
}
