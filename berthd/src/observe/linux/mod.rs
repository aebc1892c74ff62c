//! Linux: `/proc`, netlink and pidfds.

mod networks;
mod peers;
mod sockets;

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use berth_proto::records::Protocol;
use nix::sys::signal::Signal;
use nix::sys::socket::{getsockopt, sockopt};
use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::process::{Stat, StatFlags, StatM};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};

use super::platform::{
    Credentials, Descriptor, Directory, Environment, NEWEST_TASKS, Network, Platform, Process,
    Socket, SocketId,
};
use crate::domain::policy::defaults::System;
use crate::domain::policy::range::Range;
use crate::domain::registry::{ProcessId, Uptime};

/// Device majors of terminals: consoles and serial lines, `/dev/tty`, and pseudo-terminals.
const TERMINAL_MAJORS: [std::ops::RangeInclusive<u32>; 2] = [4..=5, 136..=143];

pub struct Linux {
    boot: u64,
    tick_millis: u64,
    has_sock_diag: bool,
    lists_children: bool,
    pid_namespace: Option<PathBuf>,
    network: networks::Own,
}

impl Default for Linux {
    fn default() -> Self {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let random_half = boot_id.trim().rsplit('-').next().unwrap_or_default();
        Self {
            boot: u64::from_str_radix(random_half, 16).unwrap_or(1),
            tick_millis: (1000 / procfs::ticks_per_second().max(1)).max(1),
            has_sock_diag: sockets::from_sock_diag(Range::ALL).is_ok(),
            lists_children: Path::new("/proc/thread-self/children").exists(),
            network: networks::Own::default(),
            pid_namespace: fs::read_link("/proc/self/ns/pid").ok(),
        }
    }
}

/// The start of a file in `/proc`, which one read gives whole.
fn read_start<'a>(pid: u32, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = File::open(format!("/proc/{pid}/{file}")).ok()?.read(buffer).ok()?;
    buffer.get(..length)
}

/// The socket that a link in `/proc/PID/fd` leads to.
fn socket_at(directory: BorrowedFd, link: impl rustix::path::Arg) -> Option<SocketId> {
    let mut target = [0; 32];
    let length = rustix::fs::readlinkat_raw(directory, link, &mut target[..]).ok()?;
    let inode = target.get(..length)?.strip_prefix(b"socket:[")?.strip_suffix(b"]")?;
    str::from_utf8(inode).ok()?.parse().ok()
}

/// The entries of a directory whose names are numbers.
fn numbered<T>(path: &str, mut each: impl FnMut(BorrowedFd, &CStr, u32) -> Option<T>) -> Vec<T> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(directory) = rustix::fs::open(path, flags, Mode::empty()) else { return Vec::new() };
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut entries = rustix::fs::RawDir::new(&directory, buffer.spare_capacity_mut());
    let mut found = Vec::new();
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name();
        let number = name.to_str().ok().and_then(|name| name.parse().ok());
        found.extend(number.and_then(|number| each(directory.as_fd(), name, number)));
    }
    found
}

/// The last number that was given to a process or a thread.
fn last_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().nth(4)?.parse().ok()
}

impl Linux {
    /// Whether a thread of the process runs, or waits for a processor or a disk.
    pub fn is_working(&self, pid: u32) -> bool {
        let states = numbered(&format!("/proc/{pid}/task"), |_, _, thread| {
            let file = format!("task/{thread}/stat");
            Some(Stat::from_read(read_start(pid, &file, &mut [0; 2048])?).ok()?.state)
        });
        states.iter().any(|state| matches!(state, 'R' | 'D'))
    }
}

impl Platform for Linux {
    fn method(&self) -> &'static str {
        if self.has_sock_diag { "sock_diag" } else { "/proc/net" }
    }

    fn system(&self) -> System {
        let configured = || {
            let text = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
            Range::try_from(text.split_whitespace().collect::<Vec<_>>().join("-")).ok()
        };
        System { ephemeral: configured().unwrap_or(System::LINUX.ephemeral), ..System::LINUX }
    }

    /// Rounded down to a tick, as the start times of processes are.
    fn uptime(&self) -> Uptime {
        let now = clock_gettime(ClockId::CLOCK_BOOTTIME).map(std::time::Duration::from);
        let millis = u64::try_from(now.unwrap_or_default().as_millis()).unwrap_or(u64::MAX);
        Uptime { boot: self.boot, millis: millis - millis % self.tick_millis }
    }

    fn sockets(&self, ports: Range) -> io::Result<Vec<Socket>> {
        if self.has_sock_diag {
            sockets::from_sock_diag(ports)
        } else {
            sockets::from_proc_net(ports)
        }
    }

    /// The kernels that lack `sock_diag` are mostly emulated ones, some of which list no socket.
    fn hides_sockets(&self) -> bool {
        !self.has_sock_diag
    }

    fn network_names(&self) -> (u64, u64) {
        self.network.names()
    }

    fn shares_network(&self, pid: u32) -> bool {
        let own = fs::read_link("/proc/self/ns/net").ok();
        fs::read_link(format!("/proc/{pid}/ns/net")).ok().is_none_or(|it| Some(it) == own)
    }

    fn unix_listeners(&self) -> Vec<(SocketId, PathBuf)> {
        peers::unix_listeners()
    }

    fn sockets_connected_to(&self, port: berth_proto::Port, paths: &[PathBuf]) -> Vec<SocketId> {
        peers::connected_to(port, paths)
    }

    fn network_of(&self, connection: BorrowedFd, peer: Option<u32>) -> Network {
        self.network.of_peer(connection, peer)
    }

    fn sockets_seen_by(&self, pid: u32, protocol: Protocol) -> io::Result<Vec<Socket>> {
        sockets::seen_by(pid, protocol)
    }

    /// `sock_diag` for UDP is a module of its own, which a kernel may lack.
    fn udp_sockets(&self, ports: Range) -> io::Result<Vec<Socket>> {
        sockets::udp_from_sock_diag(ports).or_else(|_| sockets::udp_from_proc_net(ports))
    }

    fn connected_socket(&self, from: SocketAddr, to: SocketAddr) -> Option<Socket> {
        let found = match self.has_sock_diag {
            true => sockets::connected_from_sock_diag(from, to),
            false => sockets::connected_from_proc_net(from, to),
        };
        // A socket that its process has closed stays in the table for a while, with no inode.
        found.ok()?.filter(|socket| socket.id != 0)
    }

    fn newest_tasks(&self) -> Vec<u32> {
        let last = last_pid().unwrap_or_default();
        (last.saturating_sub(NEWEST_TASKS) + 1..=last).rev().collect()
    }

    fn process_of_thread(&self, task: u32) -> Option<u32> {
        let mut buffer = [0; 256];
        let status = String::from_utf8_lossy(read_start(task, "status", &mut buffer)?);
        status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()
    }

    fn pids(&self) -> Vec<u32> {
        let mut pids = numbered("/proc", |_, _, pid| Some(pid));
        let last = last_pid();
        // Pids wrap around, so the newest are those just below the last one given out.
        pids.sort_unstable_by_key(|pid| last.unwrap_or(u32::MAX).wrapping_sub(*pid));
        pids
    }

    fn process(&self, pid: u32) -> Option<Process> {
        let stat = Stat::from_read(read_start(pid, "stat", &mut [0; 2048])?).ok()?;
        let has_exited = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        let started = Uptime { boot: self.boot, millis: stat.starttime * self.tick_millis };
        (!has_exited).then(|| Process {
            id: ProcessId { pid, started },
            parent: stat.ppid.unsigned_abs(),
            is_fork: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
            name: stat.comm,
            // The kernel gives zeros for a process that this user may not read.
            image: match (stat.arg_start, stat.env_start, stat.env_end) {
                (Some(arguments), Some(start), Some(end @ 1..)) => Some([arguments, start, end]),
                _ => None,
            },
        })
    }

    fn name(&self, pid: u32) -> Option<String> {
        let mut buffer = [0; 64];
        let name = read_start(pid, "comm", &mut buffer)?.strip_suffix(b"\n")?;
        Some(String::from_utf8_lossy(name).into())
    }

    /// Each thread lists the children that it started, if the kernel was built to.
    fn children(&self, pid: u32) -> Vec<u32> {
        if !self.lists_children {
            return self.children_by_search(pid);
        }
        let lists = numbered(&format!("/proc/{pid}/task"), |_, _, thread| {
            fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok()
        });
        lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
    }

    fn memory(&self, pid: u32) -> Option<u64> {
        let sizes = StatM::from_read(read_start(pid, "statm", &mut [0; 256])?).ok()?;
        Some(sizes.resident * procfs::page_size())
    }

    fn uid(&self, pid: u32) -> Option<u32> {
        fs::metadata(format!("/proc/{pid}")).ok().map(|directory| directory.uid())
    }

    fn descriptors(&self, pid: u32) -> Vec<Descriptor> {
        numbered(&format!("/proc/{pid}/fd"), |directory, name, fd| {
            Some(Descriptor { socket: socket_at(directory, name)?, fd })
        })
    }

    fn holds(&self, pid: u32, Descriptor { socket, fd }: Descriptor) -> bool {
        socket_at(CWD, format!("/proc/{pid}/fd/{fd}")) == Some(socket)
    }

    fn environment(&self, pid: u32) -> Option<Environment> {
        // It reports no size, so `fs::read` would take several small reads.
        let mut entries = Vec::with_capacity(16 << 10);
        let file = File::open(format!("/proc/{pid}/environ")).ok()?;
        file.take(u64::MAX).read_to_end(&mut entries).ok()?;
        Environment::parse(entries.split(|byte| *byte == 0))
    }

    fn arguments(&self, pid: u32) -> Vec<String> {
        let mut buffer = [0; 8 << 10];
        let line = read_start(pid, "cmdline", &mut buffer).unwrap_or_default();
        let words = line.split(|byte| *byte == 0).filter(|word| !word.is_empty());
        words.map(|word| String::from_utf8_lossy(word).into()).collect()
    }

    fn executable(&self, pid: u32) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{pid}/exe")).ok()
    }

    fn directory(&self, pid: u32) -> Option<Directory> {
        let link = format!("/proc/{pid}/cwd");
        let path = fs::read_link(&link).ok()?;
        let former = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
        Some(Directory {
            deleted: former.is_some(),
            inode: None,
            path: former.map_or(path.as_path(), |it| Path::new(OsStr::from_bytes(it))).into(),
        })
    }

    fn is_terminal(&self, pid: u32, fd: u32) -> bool {
        let link = format!("/proc/{pid}/fd/{fd}");
        // Any other file may be on a mount that does not answer.
        let is_device = fs::read_link(&link).is_ok_and(|target| target.starts_with("/dev"));
        is_device
            && fs::metadata(link).is_ok_and(|file| {
                let major = rustix::fs::major(file.rdev());
                file.file_type().is_char_device()
                    && TERMINAL_MAJORS.iter().any(|it| it.contains(&major))
            })
    }

    fn shares_pids(&self, pid: u32) -> bool {
        fs::read_link(format!("/proc/{pid}/ns/pid")).ok() == self.pid_namespace
    }

    fn credentials(&self, connection: BorrowedFd) -> io::Result<Credentials> {
        let peer = getsockopt(&connection, sockopt::PeerCredentials)?;
        // The pid is 0 when the peer is in a pid namespace that this one cannot see.
        Ok(Credentials {
            uid: peer.uid(),
            pid: u32::try_from(peer.pid()).ok().filter(|pid| *pid > 0),
        })
    }

    fn signal(&self, process: ProcessId, signal: Signal) -> io::Result<()> {
        let pid = i32::try_from(process.pid).ok().and_then(Pid::from_raw);
        let (Some(pid), Some(signal)) =
            (pid, rustix::process::Signal::from_named_raw(signal as i32))
        else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        // Checked after the pidfd is open, so that the pidfd is known to be this process's.
        let sent = match pidfd_open(pid, PidfdFlags::empty()) {
            _ if !self.is_running(process) => Ok(()),
            Ok(pidfd) => pidfd_send_signal(pidfd, signal),
            Err(_) => rustix::process::kill_process(pid, signal),
        };
        Ok(sent.or_else(|error| if error == Errno::SRCH { Ok(()) } else { Err(error) })?)
    }
}
