//! Asking git what only git can say. Nothing that the repository supplies is run.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use berth_disk::git::GitCheckout;

/// git waits for ever on a named pipe among its files.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether a path that git tracks can count as ignored.
#[derive(Clone, Copy, PartialEq)]
pub enum Tracked {
    IsNotIgnored,
    /// This is much quicker for directories.
    GoesByPatterns,
}

/// Those of `paths` that git ignores in `checkout`. They are relative to its root, and need not
/// exist.
pub fn ignored(
    checkout: &GitCheckout,
    paths: &[PathBuf],
    tracked: Tracked,
) -> io::Result<HashSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(HashSet::new());
    }
    // Without `./`, a name that begins with a colon would be read as a pattern.
    let line = |path: &PathBuf| [b"./", path.as_os_str().as_bytes(), b"\0"].concat();
    let mut input = tempfile::tempfile()?;
    input.write_all(&paths.iter().flat_map(line).collect::<Vec<u8>>())?;
    input.rewind()?;
    let mut git = command(checkout);
    git.args(["check-ignore", "-z", "--stdin"]).stdin(input);
    git.args((tracked == Tracked::GoesByPatterns).then_some("--no-index"));
    let listed = output(git)?;
    let names = listed.split(|byte| *byte == 0).filter_map(|name| name.strip_prefix(b"./"));
    Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
}

/// Whether a line of a tracked file matches an extended regular expression, in either case.
pub fn mentions(checkout: &GitCheckout, pattern: &str) -> bool {
    let mut git = command(checkout);
    git.args(["grep", "-IilE", "-e", pattern]).stdin(Stdio::null());
    output(git).is_ok_and(|files| !files.is_empty())
}

fn command(checkout: &GitCheckout) -> Command {
    let GitCheckout { root, git_dir, common_dir } = checkout;
    // A Jujutsu workspace has no git directory of its own.
    let git_dir = if git_dir.join("HEAD").exists() { git_dir } else { common_dir };
    let mut git = Command::new("git");
    // The repository's config may name a monitor, which git would execute.
    git.args(["-c", "core.fsmonitor="]).current_dir(root);
    git.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", root).env_remove("GIT_INDEX_FILE");
    git
}

/// What git prints. These commands exit 1 if they find nothing.
fn output(mut git: Command) -> io::Result<Vec<u8>> {
    let mut git = git.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut stdout, (sender, receiver)) = (git.stdout.take(), mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let read = stdout.as_mut().map_or(Ok(0), |stdout| stdout.read_to_end(&mut bytes));
        sender.send(read.map(|_| bytes))
    });
    let Ok(bytes) = receiver.recv_timeout(PATIENCE) else {
        git.kill().and_then(|()| git.wait())?;
        return Err(io::Error::other("git did not answer"));
    };
    match git.wait()? {
        status if matches!(status.code(), Some(0 | 1)) => bytes,
        status => Err(io::Error::other(format!("git ended with {status}"))),
    }
}
