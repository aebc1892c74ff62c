//! Telling the person whose command waits for a copy what is going on.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

use berth_proto::text::printable;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::client::Client;
use crate::observe::Host;

/// The stderr of the `berth run` that a client is under.
pub struct RunsStderr(File);

impl RunsStderr {
    pub fn of(client: &Client, host: &Host) -> Option<Self> {
        open(client.pid(host)?).map(Self)
    }

    pub fn tell(&self, line: &str) {
        // A full pipe must not hold up the copy.
        let mut stream = [PollFd::new(self.0.as_fd(), PollFlags::POLLOUT)];
        if poll(&mut stream, PollTimeout::ZERO) == Ok(1) {
            let _ = (&self.0).write_all(format!("berth: {}\n", printable(line)).as_bytes());
        }
    }
}

/// `berth run` names its pid, and the device and inode of its stderr, in a variable.
#[cfg(target_os = "linux")]
fn open(client: u32) -> Option<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    use nix::fcntl::OFlag;
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

    let environment = procfs::process::Process::new(client.cast_signed()).ok()?.environ().ok()?;
    let mark = environment.get(std::ffi::OsStr::new(berth_mover::RUN))?.to_str()?;
    let [_, run, device, inode] = mark.split(':').take(4).collect::<Vec<_>>()[..] else {
        return None;
    };
    let stderr_of = |pid: i32| {
        // The very descriptor keeps its place in a file, but not every system lets it be taken.
        let process = Pid::from_raw(pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let taken = process.and_then(|it| pidfd_getfd(it, 2, PidfdGetfdFlags::empty()).ok());
        let flags = (OFlag::O_NOCTTY | OFlag::O_NONBLOCK).bits();
        let by_path =
            || File::options().append(true).custom_flags(flags).open(format!("/proc/{pid}/fd/2"));
        let stream = taken.map(File::from).or_else(|| by_path().ok())?;
        let file = stream.metadata().ok()?;
        (file.dev().to_string() == device && file.ino().to_string() == inode).then_some(stream)
    };
    stderr_of(client.cast_signed()).or_else(|| stderr_of(run.parse().ok()?))
}

/// No process can reach another's descriptors here.
#[cfg(not(target_os = "linux"))]
fn open(_client: u32) -> Option<File> {
    None
}
