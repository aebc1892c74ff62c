//! A scout's own side: `berthd --scout`, which answers questions on the socket that is its stdin.
//!
//! One thread looks. The other watches it, and tells the daemon where it is stuck if it is.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use berth_disk::mounts;
use berth_disk::trail::{Cause, Trail, Unseen};
use berth_proto::RawPath;
use nix::poll::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::questions::{self, Question};

/// A scout that is asked nothing for this long exits, so that an idle daemon is one process.
const IDLE_TIME: Duration = Duration::from_secs(10);
/// Waiting is counted in ticks of the watching thread. Unlike the clock, they stand still while the
/// machine is suspended or too busy to run the scout.
const TICK_MILLIS: u8 = 100;
/// For how many ticks one call may last on a mount that can stall, and on a local disk.
const REMOTE_TICKS: u32 = 4;
const LOCAL_TICKS: u32 = 25;

/// A question of any kind, as it is sent.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Asked {
    kind: String,
    json: String,
    pub subject: RawPath,
}

pub type Answer = Result<Box<RawValue>, Unseen>;

#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub questions: Vec<Asked>,
    /// The paths that are known not to answer.
    pub avoid: Vec<RawPath>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Answers(Vec<Answer>),
    /// This path, or the mount that is here, does not answer. Once it does, the scout sends
    /// answers that are worth nothing.
    Stuck(RawPath),
}

impl Asked {
    pub fn of<Q: Question>(question: &Q) -> Self {
        let json = serde_json::to_string(question).unwrap_or_default();
        Self { kind: Q::KIND.into(), json, subject: question.subject().into() }
    }

    pub fn failed(&self, why: impl ToString) -> Answer {
        Err(Unseen { path: self.subject.clone(), cause: Cause::Failed(why.to_string()) })
    }
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

pub fn run() -> io::Result<()> {
    // People and scripts that look for the daemon by its name must not find a scout.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(c"berthd-scout");
    serve(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Returns once the daemon has hung up or has asked nothing for a while.
pub fn serve(stream: UnixStream) -> io::Result<()> {
    let (sender, trail) = mpsc::channel();
    let errands = stream.try_clone()?;
    let looker = std::thread::Builder::new().spawn(move || {
        let _ = sender.send(Trail::of_this_thread());
        let ended = run_errands(&errands);
        errands.shutdown(std::net::Shutdown::Both).and(ended)
    })?;
    let trail = trail.recv().map_err(io::Error::other)?;
    let (mut position, mut ticks) = (None, 0);
    while !looker.is_finished() && !has_hung_up(&stream) {
        let now = trail.position();
        ticks = if now == position { ticks + 1 } else { 1 };
        position = now;
        if let Some(root) = position.as_ref().and_then(|(_, path)| stuck_at(path, ticks)) {
            // The daemon goes on without this errand, so no more of it may be carried out.
            trail.avoid(vec!["/".into()]);
            send(&stream, &Report::Stuck(RawPath(root)))?;
            while !looker.is_finished() && !has_hung_up(&stream) {}
        }
    }
    Ok(())
}

/// Waits for one tick.
fn has_hung_up(stream: &UnixStream) -> bool {
    poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLHUP)], TICK_MILLIS) == Ok(1)
}

fn stuck_at(path: &std::path::Path, ticks: u32) -> Option<PathBuf> {
    match ticks {
        REMOTE_TICKS => mounts::around(path).map(|mount| mount.root),
        LOCAL_TICKS => Some(path.into()),
        _ => None,
    }
}

fn run_errands(stream: &UnixStream) -> io::Result<()> {
    stream.set_read_timeout(Some(IDLE_TIME))?;
    let trail = Trail::of_this_thread();
    for line in BufReader::new(stream).lines() {
        let Errand { questions, avoid } = serde_json::from_str(&line?)?;
        trail.avoid(avoid.into_iter().map(|root| root.0).collect());
        let answer = |asked: &Asked| {
            let answered = trail.checked(|| questions::answer(&asked.kind, &asked.json))?;
            answered.or_else(|cause| asked.failed(cause))
        };
        send(stream, &Report::Answers(questions.iter().map(answer).collect()))?;
    }
    Ok(())
}
