//! Which of the main checkout's ignored files a new worktree gets.

use std::fs;
use std::path::{Path, PathBuf};

use berth_disk::git::GitCheckout;
use berth_proto::Result;
use berth_proto::error::Cannot;
use berth_proto::text::excerpt;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::compose::model::generated;
use crate::repo::git::{Tracked, ignored};
use crate::repo::syntax::read_text;
use crate::repo::walk::name_of;

const INCLUDE: &str = ".worktreeinclude";
const USUAL: [&str; 3] = [".env", ".env.*", ".dev.vars"];
/// A file with one of these in its name has the secrets of a system that others use.
const DEPLOYED: [&str; 3] = ["prod", ".stag", ".live"];
/// More than this is a directory of dependencies, which a package manager restores better.
const MOST_FILES: usize = 1000;

/// The files to copy, relative to the root. `named` is the project's `copy`.
pub fn choose(
    main: &GitCheckout,
    worktree: &GitCheckout,
    named: Option<Vec<String>>,
    warnings: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let lines = named.or_else(|| included([worktree, main], warnings));
    let wanted = Wanted::new(lines, warnings)?;
    let action = "ask git which files it ignores";
    let mut files = matching(main, &wanted).cannot(action)?;
    files.retain(|file| !generated::is_override(&main.root.join(file)));
    if files.len() > MOST_FILES {
        files.sort_by_key(|file| file.components().count());
        warnings.push(format!(
            "{} files are named for copying, and only the first {MOST_FILES} are copied",
            files.len()
        ));
        files.truncate(MOST_FILES);
    }
    let in_main = ignored(main, &files, Tracked::IsNotIgnored).cannot(action)?;
    files.retain(|file| in_main.contains(file) && is_reachable(worktree, file, warnings));
    let here = ignored(worktree, &files, Tracked::IsNotIgnored).cannot(action)?;
    files.retain(|file| here.contains(file));
    Ok(files)
}

/// The lines of the first `.worktreeinclude` in these checkouts.
fn included(checkouts: [&GitCheckout; 2], warnings: &mut Vec<String>) -> Option<Vec<String>> {
    let file = checkouts.map(|it| it.root.join(INCLUDE)).into_iter().find(|it| it.exists())?;
    let text = read_text(&file).unwrap_or_else(|fault| {
        warnings.push(format!("nothing was copied: cannot read {INCLUDE}: {}", fault.message));
        String::new()
    });
    Some(text.lines().map(Into::into).collect())
}

/// Whether a file's place is in the worktree itself, and not behind a symlink or in a submodule.
fn is_reachable(worktree: &GitCheckout, file: &Path, warnings: &mut Vec<String>) -> bool {
    let above = file.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
    if let Some(link) = above.clone().find(|it| worktree.root.join(it).is_symlink()) {
        let (file, link) = (file.display(), link.display());
        warnings.push(format!("{file} was not copied: {link} is a symlink in this worktree"));
        return false;
    }
    !above.into_iter().any(|it| worktree.root.join(it).join(".git").exists())
}

struct Wanted {
    patterns: Gitignore,
    /// The patterns that a person wrote. None stands for the usual files.
    lines: Option<Vec<String>>,
}

impl Wanted {
    fn new(lines: Option<Vec<String>>, warnings: &mut Vec<String>) -> Result<Self> {
        let mut patterns = GitignoreBuilder::new("");
        let tidy =
            |line: String| line.strip_prefix("./").map_or(line.clone(), |it| format!("/{it}"));
        let lines = lines.map(|lines| Vec::from_iter(lines.into_iter().map(tidy)));
        for line in lines.clone().unwrap_or_else(|| USUAL.map(Into::into).into()) {
            let leads_out = !line.starts_with('#') && line.split('/').any(|part| part == "..");
            if leads_out || patterns.add_line(None, &line).is_err() {
                let line = excerpt(&line);
                warnings.push(format!("`{line}` names no file inside the repository to copy"));
            }
        }
        Ok(Self { patterns: patterns.build().cannot("read the names of files to copy")?, lines })
    }

    fn has_file(&self, file: &Path) -> bool {
        match self.lines {
            Some(_) => self.patterns.matched_path_or_any_parents(file, false).is_ignore(),
            None => {
                self.patterns.matched(file, false).is_ignore()
                    && !DEPLOYED.iter().any(|it| name_of(file).to_lowercase().contains(it))
            }
        }
    }

    /// Whether an ignored directory is searched, which it is only if a pattern names it.
    fn reaches_into(&self, directory: &Path) -> bool {
        let Some(lines) = &self.lines else { return false };
        let names = |line: &String| {
            let parts = Vec::from_iter(line.split('/').filter(|part| !part.is_empty()));
            let [directories @ .., _] = &parts[..] else { return false };
            match directories {
                ["**", rest @ ..] => directory.iter().any(|name| rest.iter().any(|it| name == *it)),
                _ => {
                    let fixed = directories.iter().take_while(|it| !it.contains(['*', '?', '[']));
                    let fixed = PathBuf::from_iter(fixed);
                    let has_wildcard = fixed.iter().count() < directories.len();
                    fixed.starts_with(directory)
                        || (has_wildcard
                            && fixed.iter().next().is_some()
                            && directory.starts_with(fixed))
                }
            }
        };
        lines.iter().any(names)
            || self.patterns.matched_path_or_any_parents(directory, true).is_ignore()
    }
}

/// The wanted files of a checkout. git is asked once about each level of directories.
fn matching(main: &GitCheckout, wanted: &Wanted) -> std::io::Result<Vec<PathBuf>> {
    let (mut files, mut level) = (Vec::new(), vec![PathBuf::new()]);
    while !level.is_empty() {
        let mut below = Vec::new();
        for directory in &level {
            for entry in fs::read_dir(main.root.join(directory)).into_iter().flatten().flatten() {
                let path = directory.join(entry.file_name());
                if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                    files.extend(wanted.has_file(&path).then_some(path));
                } else if !is_other_checkout(&entry.path()) {
                    below.push(path);
                }
            }
        }
        let ignored = ignored(main, &below, Tracked::GoesByPatterns)?;
        below.retain(|it| !ignored.contains(it) || wanted.reaches_into(it));
        level = below;
    }
    files.sort();
    Ok(files)
}

fn is_other_checkout(directory: &Path) -> bool {
    [".git", ".jj"].iter().any(|name| directory.ends_with(name) || directory.join(name).exists())
}
