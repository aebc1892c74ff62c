//! The override as a file in the checkout, where Compose finds it with no environment at all.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use berth_disk::files::{read_if_present, read_limited, replace};
use berth_disk::git::GitCheckout;
use berth_proto::error::Cannot;
use berth_proto::records::Variables;
use berth_proto::{Error, Result};

use super::naming::digest;
use super::overriding::Override;
use crate::compose::model::discovery::{Invocation, Named, add_env_file, value};
use crate::compose::model::generated::{self, FOUND_OVERRIDE, LISTED_OVERRIDE, MARK};
use crate::compose::model::project::Project;
use crate::compose::model::{FILE, PROJECT_NAME};
use crate::context::Context;
use crate::pattern::regex;
use crate::programs;
use crate::repo::findings::relative;
use crate::repo::syntax::read_text;
use crate::repo::walk::is_tracked;
use crate::term::shell;

const DOTENV: &str = ".env";
/// The files at a checkout's root whose commands may start Compose.
const SCRIPTS: [&str; 6] =
    ["Makefile", "makefile", "package.json", "justfile", "Taskfile.yml", "mise.toml"];

/// The override that berth has written in `directory`, if there is one.
pub fn written_in(directory: &Path) -> Option<PathBuf> {
    let files = [FOUND_OVERRIDE, LISTED_OVERRIDE].map(|name| directory.join(name));
    files.into_iter().find(|file| generated::is_override(file))
}

/// The override in `directory`, if the Compose files have changed since it was written.
pub fn outdated_in(directory: &Path, root: &Path) -> Option<PathBuf> {
    let file = written_in(directory)?;
    let invocation = Invocation::at(directory, root, &Named::default(), Variables::new()).ok()?;
    let sources = sources_line(&Project::load(&invocation));
    (!read_text(&file).ok()?.contains(&sources)).then_some(file)
}

fn sources_line(project: &Project) -> String {
    let mut texts: Vec<_> = project.files.iter().filter_map(|it| read_text(it).ok()).collect();
    texts.sort();
    format!("# The Compose files that it was made for: {}\n", digest(&texts.concat(), 6))
}

/// An override that has been put in a checkout.
pub struct Placed {
    pub written: Override,
    /// The files that hold something of berth's.
    pub files: Vec<PathBuf>,
    /// Which commands will miss it.
    pub warning: Option<String>,
}

/// Puts the override of a bare `docker compose` in `directory` where Compose will find it.
pub async fn write(cx: &Context, directory: &Path) -> Result<Placed> {
    let written = for_any_terminal(cx, directory).await?;
    let (files, warning) = place(&written, directory)?;
    Ok(Placed { written, files, warning })
}

/// Writes the file beside the project of `written` again, if it is there and out of date. A failure
/// is left for `check` to warn of.
pub async fn refresh(cx: &Context, written: &Override) {
    let directory = &written.stack.project.directory;
    if outdated_in(directory, &written.checkout.root).is_some()
        && let Ok(bare) = for_any_terminal(cx, directory).await
    {
        let _ = place(&bare, directory);
    }
}

async fn for_any_terminal(cx: &Context, directory: &Path) -> Result<Override> {
    Override::write_with(cx, directory, &Named::default(), Variables::new()).await
}

/// Returns the files that hold something of berth's, and a warning if some commands will miss them.
fn place(written: &Override, directory: &Path) -> Result<(Vec<PathBuf>, Option<String>)> {
    let Override { checkout, stack, .. } = written;
    let dotenv = directory.join(DOTENV);
    let mut users = Variables::new();
    // The override could not have been made if this file were broken.
    let _ = add_env_file(&dotenv, &mut users);
    let is_listed = stack.invocation.files.len() > 1 || value(&users, FILE).is_some();
    let file = directory.join(if is_listed { LISTED_OVERRIDE } else { FOUND_OVERRIDE });
    if file.symlink_metadata().is_ok() && !generated::is_override(&file) {
        let why = format!("{} is not berth's to replace", relative(&file, &checkout.root));
        return Err(Error::conflict(why).hint("Rename or remove it, and try again."));
    }

    let mut lines = Variables::new();
    if is_listed {
        let files = stack.invocation.files.iter().chain([&file]);
        let files = files.map(|it| it.strip_prefix(directory).unwrap_or(it));
        lines.insert(FILE.into(), written.file_list(files)?);
    }
    let renames = !checkout.keeps_names();
    let is_named_there = renames && value(&users, PROJECT_NAME).is_some_and(|it| it != stack.name);
    let skipper = what_skips_the_name(&checkout.root).filter(|_| renames);
    // Compose with `-f` skips the override and still reads `.env`. But set-up scripts make a
    // missing `.env` from its example, and one that was deleted is not wanted.
    let is_left_missing = dotenv.symlink_metadata().is_err()
        && (written_in(directory).is_some() || (skipper.is_none() && has_example(directory)));
    if renames && (is_listed || !is_left_missing) {
        lines.insert(PROJECT_NAME.into(), stack.name.clone());
    }
    let (mut warning, mut body) = (None, &written.text);
    if let Some(obstacle) = lines.keys().next().and_then(|_| obstacle(&dotenv)) {
        let obstacle = format!("{} {obstacle}", relative(&dotenv, &checkout.root));
        if is_listed {
            return Err(no_way(&obstacle));
        } else if is_named_there {
            body = &written.text_without_name;
            warning = Some(format!(
                "{obstacle} and sets {PROJECT_NAME}, which beats any override. Without berth, \
                 Compose here has its own volumes, but replaces the main checkout's containers; \
                 move that name to the Compose file's `name`"
            ));
        } else if let Some(skipper) = skipper {
            warning = Some(format!(
                "{skipper} would take this checkout's project name only from .env, but \
                 {obstacle}; start it with `berth run`"
            ));
        }
        lines.clear();
    }

    let mut files = vec![file.clone()];
    if !lines.is_empty() {
        files.push(dotenv.clone());
    }
    // A `.env` that the user made is theirs to ignore or not.
    files
        .iter()
        .filter(|it| **it == file || !it.exists())
        .try_for_each(|it| keep_out_of_git(it))?;
    let name = if renames { format!("name: {}\n", stack.name) } else { String::new() };
    let text = format!("{MARK}\n{}{name}{body}", sources_line(&stack.project));
    put(&file, text.as_bytes())?;
    set_lines(&dotenv, &lines)?;
    remove_override(&directory.join(if is_listed { FOUND_OVERRIDE } else { LISTED_OVERRIDE }))?;
    Ok((files, warning))
}

/// Takes out of `directory` all that [`write`] put there. Returns the files that have changed.
pub fn remove(directory: &Path) -> Result<Vec<PathBuf>> {
    let dotenv = directory.join(DOTENV);
    let mut changed = Vec::from_iter(set_lines(&dotenv, &Variables::new())?.then_some(dotenv));
    for file in [FOUND_OVERRIDE, LISTED_OVERRIDE].map(|name| directory.join(name)) {
        changed.extend(remove_override(&file)?.then_some(file));
    }
    Ok(changed)
}

/// Something in use here that ignores the `name` in an override file, but reads `.env`.
fn what_skips_the_name(root: &Path) -> Option<String> {
    let names_files = |script: &&str| {
        let flag = regex!(r"(?i)compose\b.*\s(-f|--file)[\s=]*\S*(\.ya?ml|\$)");
        read_text(&root.join(script)).is_ok_and(|text| flag.is_match(&text))
    };
    let script = SCRIPTS.into_iter().find(names_files).map(|it| format!("Compose with -f in {it}"));
    script.or_else(|| programs::find("podman-compose").map(|_| "podman-compose".into()))
}

/// Why no line can be added to `dotenv`, or why one would reach another checkout.
fn obstacle(dotenv: &Path) -> Option<&'static str> {
    if dotenv.is_symlink() {
        return Some("is a symlink, which other checkouts may share");
    }
    let is_read_only = dotenv.metadata().is_ok_and(|it| it.permissions().readonly());
    let is_text =
        read_if_present(dotenv).is_ok_and(|it| it.is_none_or(|it| str::from_utf8(&it).is_ok()));
    match (is_read_only, is_text) {
        (true, _) => Some("is read-only"),
        (_, false) => Some("cannot be read as text"),
        _ => is_tracked(dotenv).then_some("is tracked by git"),
    }
}

fn has_example(directory: &Path) -> bool {
    ["example", "sample", "template", "dist"]
        .iter()
        .any(|it| directory.join(format!("{DOTENV}.{it}")).exists())
}

fn no_way(obstacle: &str) -> Error {
    let need = "the project has files of its own after its first, so only .env can add berth's";
    Error::conflict(format!("{need}, but {obstacle}")).hint(
        "Nothing was written. Give each checkout a .env of its own, or start Compose through \
         `berth run` or in a shell with `berth shell-init`.",
    )
}

/// Makes `lines` berth's lines in `dotenv`, after the user's own. Returns whether the file changed.
fn set_lines(dotenv: &Path, lines: &Variables) -> Result<bool> {
    let action = format!("edit {}", dotenv.display());
    let bytes = match read_if_present(dotenv) {
        // Some people call their Python environment `.env`.
        Err(_) if lines.is_empty() => return Ok(false),
        read => read.cannot(&action)?.unwrap_or_default(),
    };
    let is_marked = String::from_utf8_lossy(&bytes).contains(MARK);
    if lines.is_empty() && (!is_marked || dotenv.is_symlink()) {
        return Ok(false);
    }
    let before = String::from_utf8(bytes).cannot(&action)?;
    let mut text = generated::without_lines(&before);
    if !lines.is_empty() && !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(shell::dotenv(lines).lines().map(|line| format!("{MARK}\n{line}\n")));
    match text.is_empty() {
        true => fs::remove_file(dotenv).cannot(&action)?,
        false => put(dotenv, text.as_bytes())?,
    }
    Ok(text != before)
}

fn remove_override(file: &Path) -> Result<bool> {
    match generated::is_override(file).then(|| fs::remove_file(file)) {
        Some(Err(cause)) if cause.kind() != ErrorKind::NotFound => {
            Err(cause).cannot(format_args!("remove {}", file.display()))
        }
        removed => Ok(removed.is_some()),
    }
}

/// Leaves a file alone if it is right already, since dev servers restart when `.env` changes.
fn put(file: &Path, contents: &[u8]) -> Result<()> {
    if read_limited(file).is_ok_and(|now| now == contents) {
        return Ok(());
    }
    replace(file, contents, 0o644).cannot(format_args!("write {}", file.display()))
}

fn keep_out_of_git(file: &Path) -> Result<()> {
    let Some(git) = file.parent().and_then(GitCheckout::around) else { return Ok(()) };
    let inside = relative(file, &git.root);
    let pattern = format!("/{}", regex!(r"[\\*?\[]").replace_all(&inside, r"\$0"));
    let exclude = git.common_dir.join("info/exclude");
    let patterns = read_if_present(&exclude).cannot(format_args!("read {}", exclude.display()))?;
    let patterns = patterns.unwrap_or_default();
    if String::from_utf8_lossy(&patterns).lines().any(|line| line.trim_end() == pattern) {
        return Ok(());
    }
    // Other worktrees may be adding their own lines at this moment.
    let gap = if patterns.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
    let append = || {
        fs::create_dir_all(git.common_dir.join("info"))?;
        let mut file = fs::File::options().create(true).append(true).open(&exclude)?;
        file.write_all(format!("{gap}{pattern}\n").as_bytes())
    };
    append().cannot(format_args!("write {}", exclude.display()))
}
