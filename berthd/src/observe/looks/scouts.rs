//! The daemon's side of its scouts: starting them, sending them out, and leaving them behind.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use berth_disk::mounts;
use berth_disk::trail::{Cause, Unseen};
use berth_proto::RawPath;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::scout::{self, Answer, Asked, Errand, Report};
use super::stalls::Stalls;

/// How many scouts may be out at once, and so how many can get stuck before a stall is known.
const MOST_OUT: usize = 4;
/// For how long after a stall is noticed a request about that path waits for it to pass. A disk may
/// be spinning up, or a mount reconnecting.
const GRACE: Duration = Duration::from_millis(2500);
/// A scout reports a stall by itself. These only guard against one that reports nothing at all.
const READ_DEADLINE: Duration = Duration::from_millis(4500);
const WRITE_DEADLINE: Duration = Duration::from_secs(8);

pub static SCOUTS: LazyLock<Scouts> = LazyLock::new(Scouts::new);

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Brief,
    Insistent,
    ForWriting,
}

pub struct Scouts {
    /// This program's file, with its inode when the daemon started.
    program: Option<(PathBuf, u64)>,
    state: Mutex<State>,
    /// Signalled when a scout comes back or gets stuck, and when a stall passes.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Scout>,
    out: usize,
    stalls: Stalls,
}

struct Scout(BufReader<UnixStream>);

fn inode_of(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|file| file.ino())
}

fn stalled_root(answer: &Answer) -> Option<PathBuf> {
    let unseen = answer.as_ref().err().filter(|it| it.cause == Cause::Stalled)?;
    Some(unseen.path.0.clone())
}

impl Scouts {
    fn new() -> Self {
        // A test's own program would not know `--scout`.
        let program = std::env::current_exe().ok().filter(|_| !cfg!(test));
        let program = program.and_then(|path| inode_of(&path).map(|inode| (path, inode)));
        Self { program, state: Mutex::default(), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn stalled(&self) -> Vec<PathBuf> {
        if self.state().stalls.is_empty() {
            return Vec::new();
        }
        let mounts = mounts::unreliable();
        let mut state = self.state();
        state.stalls.lift_unmounted(&mounts);
        state.stalls.roots()
    }

    /// One answer for each question.
    pub fn ask(&'static self, questions: &[Asked], patience: Patience) -> Vec<Answer> {
        let limit = if patience == Patience::ForWriting { WRITE_DEADLINE } else { READ_DEADLINE };
        let deadline = Instant::now() + limit;
        let answers = self.ask_around_stalls(questions, None, deadline);
        let stalled = answers.iter().find_map(stalled_root);
        let Some(root) = stalled.filter(|_| patience != Patience::Brief) else { return answers };
        if self.state().stalls.take_retry(&root, Instant::now()) {
            self.ask_around_stalls(questions, Some(&root), deadline)
        } else if self.passes_soon(&root, deadline) {
            self.ask_around_stalls(questions, None, deadline)
        } else {
            answers
        }
    }

    fn passes_soon(&self, root: &Path, deadline: Instant) -> bool {
        let mut state = self.state();
        let Some(since) = state.stalls.since(root) else { return true };
        let left = deadline.min(since + GRACE).saturating_duration_since(Instant::now());
        self.changed.wait_while_for(&mut state, |it| it.stalls.since(root).is_some(), left);
        state.stalls.since(root).is_none()
    }

    /// Sends scouts out until one comes back. Each avoids where the ones before it got stuck,
    /// except that the first may try `retried` again.
    fn ask_around_stalls(
        &'static self,
        questions: &[Asked],
        mut retried: Option<&Path>,
        deadline: Instant,
    ) -> Vec<Answer> {
        while Instant::now() < deadline {
            let rested = self.wait_for_turn();
            let was_rested = rested.is_some();
            let avoid = self.stalled().into_iter().filter(|root| Some(&**root) != retried);
            let errand =
                Errand { questions: questions.into(), avoid: avoid.map(RawPath).collect() };
            let scout = rested.map_or_else(|| self.recruit(), Ok);
            let sent = scout.and_then(|mut scout| Ok((scout.run(&errand, deadline)?, scout)));

            let mut state = self.state();
            state.out -= 1;
            self.changed.notify_all();
            match sent {
                Ok((Report::Answers(answers), scout)) => {
                    retried.into_iter().for_each(|root| state.stalls.lift(root));
                    state.idle.push(scout);
                    return answers;
                }
                Ok((Report::Stuck(root), scout)) => {
                    state.stalls.note(&root, &mounts::unreliable(), Instant::now());
                    self.leave_behind(scout, root.0);
                    retried = None;
                }
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) =>
                {
                    break;
                }
                // It had exited for want of work.
                Err(_) if was_rested => {}
                Err(cause) => return questions.iter().map(|it| it.failed(&cause)).collect(),
            }
        }
        let stalled = |it: &Asked| Err(Unseen { path: it.subject.clone(), cause: Cause::Stalled });
        questions.iter().map(stalled).collect()
    }

    /// Returns an idle scout, if there is one.
    fn wait_for_turn(&self) -> Option<Scout> {
        let mut state = self.state();
        self.changed.wait_while(&mut state, |state| state.out >= MOST_OUT);
        state.out += 1;
        state.idle.pop()
    }

    /// The scout's next word, or its end, shows that the path answers again.
    fn leave_behind(&'static self, Scout(mut reports): Scout, root: PathBuf) {
        let wait = move || {
            let _ = reports.get_ref().set_read_timeout(None);
            let _ = reports.read_line(&mut String::new());
            self.state().stalls.lift(&root);
            self.changed.notify_all();
        };
        if let Err(cause) = thread::Builder::new().name("stall".into()).spawn(wait) {
            tracing::warn!("cannot wait for a stalled path: {cause}");
        }
    }

    /// If this program's file has been replaced or removed, a thread stands in for the process. It
    /// keeps every deadline too, but would keep the daemon from exiting while it is stuck.
    fn recruit(&self) -> io::Result<Scout> {
        let (ours, theirs) = UnixStream::pair()?;
        let thread = thread::Builder::new().name("scout".into());
        match self.program.as_ref().filter(|(path, inode)| inode_of(path) == Some(*inode)) {
            Some((program, _)) => {
                let mut child = Command::new(program)
                    .arg("--scout")
                    .env_clear()
                    .envs(std::env::var_os("HOME").map(|home| ("HOME", home)))
                    .current_dir("/")
                    .stdin(OwnedFd::from(theirs))
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()?;
                thread.spawn(move || child.wait().map(drop))?
            }
            None => thread.spawn(move || scout::serve(theirs))?,
        };
        Ok(Scout(BufReader::new(ours)))
    }
}

impl Scout {
    fn run(&mut self, errand: &Errand, deadline: Instant) -> io::Result<Report> {
        let left = deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        let stream = self.0.get_ref();
        stream.set_write_timeout(Some(left))?;
        stream.set_read_timeout(Some(left))?;
        scout::send(stream, errand)?;
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
