//! The one package script that a command names.

use std::path::{Path, PathBuf};

use berth_programs::arguments::{Names, after_separator, partition, values};
use berth_programs::{Kind, resolve};

use crate::repo::packages::Package;
use crate::repo::words;

pub struct Script {
    pub text: String,
    pub directory: PathBuf,
    /// The command that added words would go to, with those that were typed. It is empty if the
    /// script does not end in one.
    pub last_command: Vec<String>,
    /// npm keeps added words for itself unless a `--` comes before them.
    pub needs_separator: bool,
}

impl Script {
    pub fn named_by(command: &[String], here: &Path) -> Option<Self> {
        let call = resolve(command)?;
        let manager = call.tool.filter(|tool| tool.kind == Kind::PackageManager)?;
        let (options, operands) = partition(call.arguments, |it| manager.is_valued(it));
        let is_verb = |index: &usize| Names("run run-script").contains(&call.arguments[*index]);
        let name = operands.into_iter().find(|index| !is_verb(index))?;

        let mut directory = here.join(&call.directory);
        directory.extend(values(&options, Names("--prefix -C --dir --cwd")).pop());
        let package = match values(&options, Names("--workspace -w --filter -F"))[..] {
            [] => Package::around(&directory)?,
            [member] => Package::selected(member, &directory)?,
            _ => return None,
        };
        let text = package.script(&call.arguments[name])?.to_owned();
        let separated = after_separator(call.arguments);
        let is_npm = call.program == "npm";
        let typed = if is_npm { separated } else { call.arguments.get(name + 1..) };
        let last = words::commands(&text).pop().filter(|command| command.is_open);
        let last_command = last.map(|last| [&last.words(), typed.unwrap_or_default()].concat());
        Some(Self {
            last_command: last_command.unwrap_or_default(),
            needs_separator: is_npm && separated.is_none(),
            directory: package.directory,
            text,
        })
    }
}
