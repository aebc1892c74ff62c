//! Copying one file from the main checkout, without harm to anything that is there.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use berth_disk::files::{read_limited, real_path};
use berth_proto::ops::Env;

use crate::compose::model::generated;
use crate::context::Context;
use crate::repo::syntax::read_text;
use crate::term::shell;

/// Every set of variables that `berth env --dotenv` prints has this one.
const DOTENV_SIGN: &str = "BERTH_PROJECT=";

pub enum Failure {
    /// Something is wrong with the file itself.
    Lasting(String),
    /// The disk is full, say, and a later try may succeed.
    Passing(String),
}

/// Says whether it made a copy, which it does not if the worktree has something of that name.
pub async fn copy(cx: &Context, main: &Path, root: &Path, file: &Path) -> Result<bool, Failure> {
    let target = root.join(file);
    // A `.env` that has only berth's lines is written again after the copy.
    let is_berths = |text: String| !text.is_empty() && generated::without_lines(&text).is_empty();
    let stands_in = !target.is_symlink() && read_text(&target).is_ok_and(is_berths);
    if target.symlink_metadata().is_ok() && !stands_in {
        return Ok(false);
    }
    let lasting = |cause: io::Error| Failure::Lasting(cause.to_string());
    let source = real_path(&main.join(file)).map_err(lasting)?;
    if !source.starts_with(main) {
        return Err(Failure::Lasting("it is a symlink that leads out of the repository".into()));
    }
    let permissions = fs::metadata(&source).map_err(lasting)?.permissions();
    let bytes = match String::from_utf8(read_limited(&source).map_err(lasting)?) {
        Ok(text) => match without_mains_lines(cx, main, &text).await? {
            own if own.is_empty() && !text.is_empty() => return Ok(false),
            own => own.into_bytes(),
        },
        Err(binary) => binary.into_bytes(),
    };
    if stands_in {
        fs::remove_file(&target).map_err(lasting)?;
    }
    match create(&target, &bytes, permissions) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(cause) if cause.kind() == ErrorKind::NotADirectory => Err(lasting(cause)),
        // The error's own text would name the temporary file.
        Err(cause) => Err(Failure::Passing(cause.kind().to_string())),
        Ok(()) => Ok(true),
    }
}

/// Leaves out what berth wrote for the main checkout: its Compose project, and its ports.
async fn without_mains_lines(cx: &Context, main: &Path, text: &str) -> Result<String, Failure> {
    let text = generated::without_lines(text);
    if !text.contains(DOTENV_SIGN) {
        return Ok(text);
    }
    let mains = cx.daemon.clone().about(main).call(&Env {}).await;
    let mains = shell::dotenv(&mains.map_err(|error| Failure::Passing(error.message))?.variables);
    let is_users = |line: &&str| {
        let line = line.trim_start_matches('\u{feff}').trim_end();
        mains.lines().all(|berths| berths != line)
    };
    Ok(text.split_inclusive('\n').filter(is_users).collect())
}

/// The file appears whole or not at all, and never in the place of another.
fn create(target: &Path, bytes: &[u8], permissions: fs::Permissions) -> io::Result<()> {
    let directory = target.parent().unwrap_or(target);
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::Builder::new().prefix(".berth-").tempfile_in(directory)?;
    draft.write_all(bytes)?;
    draft.as_file().set_permissions(permissions)?;
    draft.persist_noclobber(target).map(drop).map_err(Into::into)
}
