//! [`Platform`] on macOS.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use libproc::bsd_info::BSDInfo;
use libproc::file_info::{ListFDs, ProcFDType, pidfdinfo};
use libproc::proc_pid::{kproc_info_raw, listpidinfo, pidinfo, pidpath};
use libproc::processes::{ProcFilter, pids_by_type};
use libproc::task_info::TaskInfo;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::{Pid, getpeereid};
use parking_lot::Mutex;

use super::facts::{self, LastDirectories, ProcessEntry};
use super::kernel::{self, Directories, OpenFile};
use super::sockets::Described;
use super::{arguments, sockets};
use crate::domain::policy::defaults::System;
use crate::domain::policy::range::Range;
use crate::domain::registry::{ProcessId, Uptime};
use crate::observe::platform::{
    Credentials, Descriptor, Directory, Environment, NEWEST_TASKS, Platform, Process, Socket,
};

const USUAL_ARGMAX: usize = 1 << 20;

pub struct MacOs {
    boot: u64,
    argmax: usize,
    directories: Mutex<LastDirectories>,
    /// Whether the table of TCP was hidden when it was last read.
    is_hidden: AtomicBool,
}

impl Default for MacOs {
    fn default() -> Self {
        let session = kernel::setting("kern.bootsessionuuid").ok();
        let argmax = kernel::number("kern.argmax").and_then(|bytes| bytes.try_into().ok());
        let host = Self {
            directories: Mutex::default(),
            is_hidden: AtomicBool::new(false),
            boot: facts::boot(&session.and_then(|it| it.into_string().ok()).unwrap_or_default()),
            argmax: argmax.unwrap_or(USUAL_ARGMAX),
        };
        host.whole_tcp_table();
        host
    }
}

impl MacOs {
    /// Whether a thread of the process runs, or waits for a processor.
    pub fn is_working(&self, pid: u32) -> bool {
        pidinfo::<TaskInfo>(pid.cast_signed(), 0).is_ok_and(|it| it.pti_numrunning > 0)
    }

    /// None if it is hidden or cannot be fetched.
    fn whole_tcp_table(&self) -> Option<Vec<u8>> {
        let table = whole(kernel::tcp_table());
        self.is_hidden.store(table.is_none(), Ordering::Relaxed);
        table
    }
}

fn whole(table: io::Result<Vec<u8>>) -> Option<Vec<u8>> {
    table.ok().filter(|table| !sockets::is_hidden(table, std::process::id()))
}

/// The sockets of one process, each with its descriptor.
fn sockets_of(pid: u32) -> impl Iterator<Item = (u32, Described)> {
    let pid = pid.cast_signed();
    let open = pidinfo::<BSDInfo>(pid, 0)
        .and_then(|info| listpidinfo::<ListFDs>(pid, info.pbi_nfiles as usize));
    open.into_iter().flatten().filter_map(move |it| match it.proc_fdtype.into() {
        ProcFDType::Socket => Some((it.proc_fd.cast_unsigned(), kernel::socket(pid, it.proc_fd)?)),
        _ => None,
    })
}

/// The wanted sockets of every process that may be read.
fn walk(ports: Range, wanted: impl Fn(&Described) -> bool) -> io::Result<Vec<Socket>> {
    let described = pids_by_type(ProcFilter::All)?.into_iter().flat_map(sockets_of);
    Ok(sockets::distinct(described.map(|(_, it)| it).filter(wanted), ports))
}

impl Platform for MacOs {
    fn method(&self) -> &'static str {
        if self.hides_sockets() { "libproc" } else { "pcblist_n" }
    }

    fn hides_sockets(&self) -> bool {
        self.is_hidden.load(Ordering::Relaxed)
    }

    fn system(&self) -> System {
        facts::system(
            ["net.inet.ip.portrange.first", "net.inet.ip.portrange.last"].map(kernel::number),
        )
    }

    fn uptime(&self) -> Uptime {
        facts::moment(self.boot, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn sockets(&self, ports: Range) -> io::Result<Vec<Socket>> {
        match self.whole_tcp_table() {
            Some(table) => sockets::listening(&table, ports),
            None => walk(ports, Described::is_listener),
        }
    }

    fn udp_sockets(&self, ports: Range) -> io::Result<Vec<Socket>> {
        match whole(kernel::udp_table()) {
            Some(table) => sockets::unconnected(&table, ports),
            None => walk(ports, Described::is_unconnected_udp),
        }
    }

    fn connected_socket(&self, from: SocketAddr, to: SocketAddr) -> Option<Socket> {
        let ends = sockets::Ends { local: from.port(), foreign: to.port() };
        match self.whole_tcp_table() {
            Some(table) => sockets::connected(&table, from, to.port()),
            None => {
                let sockets = walk(Range::ALL, |it| it.is_between(ends)).ok()?;
                sockets.into_iter().find(|it| it.address.ip().to_canonical() == from.ip())
            }
        }
    }

    fn sockets_connected_to(
        &self,
        port: berth_proto::Port,
        _: &[PathBuf],
    ) -> Vec<crate::observe::platform::SocketId> {
        let is_client = |it: &Described| {
            it.foreign_port == port.get() && it.socket.address.ip().to_canonical().is_loopback()
        };
        walk(Range::ALL, is_client).unwrap_or_default().iter().map(|socket| socket.id).collect()
    }

    fn newest_tasks(&self) -> Vec<u32> {
        self.pids().into_iter().take(NEWEST_TASKS as usize).collect()
    }

    /// The kernel keeps its list newest first.
    fn pids(&self) -> Vec<u32> {
        let mut pids = pids_by_type(ProcFilter::All).unwrap_or_default();
        pids.retain(|pid| *pid != 0);
        pids
    }

    /// Through `sysctl`, which also answers for root's `login` between a terminal and its shell.
    fn process(&self, pid: u32) -> Option<Process> {
        let info = kproc_info_raw(pid.cast_signed()).ok()?;
        let started = info.kp_proc.p_un;
        let entry = ProcessEntry {
            pid,
            parent: info.kp_eproc.e_ppid.unsigned_abs(),
            name: &info.kp_proc.p_comm.map(i8::cast_unsigned),
            state: info.kp_proc.p_stat,
            flags: info.kp_proc.p_flag,
            started: Duration::from_secs(started.tv_sec.unsigned_abs())
                + Duration::from_micros(started.tv_usec.unsigned_abs().into()),
        };
        let process = entry.running(self.boot)?;
        let name = facts::whole_name(process.name, || self.executable(pid));
        Some(Process { name: facts::known_name(name, || self.arguments(pid)), ..process })
    }

    fn children(&self, pid: u32) -> Vec<u32> {
        pids_by_type(ProcFilter::ByParentProcess { ppid: pid }).unwrap_or_default()
    }

    fn memory(&self, pid: u32) -> Option<u64> {
        Some(pidinfo::<TaskInfo>(pid.cast_signed(), 0).ok()?.pti_resident_size)
    }

    fn uid(&self, pid: u32) -> Option<u32> {
        Some(kproc_info_raw(pid.cast_signed()).ok()?.kp_eproc.e_ucred.cr_uid)
    }

    fn descriptors(&self, pid: u32) -> Vec<Descriptor> {
        sockets_of(pid).map(|(fd, it)| Descriptor { socket: it.socket.id, fd }).collect()
    }

    fn holds(&self, pid: u32, Descriptor { socket, fd }: Descriptor) -> bool {
        kernel::socket(pid.cast_signed(), fd.cast_signed()).is_some_and(|it| it.socket.id == socket)
    }

    fn environment(&self, pid: u32) -> Option<Environment> {
        arguments::environment(&kernel::arguments(pid.cast_signed(), self.argmax)?)
    }

    fn arguments(&self, pid: u32) -> Vec<String> {
        arguments::command_line(
            &kernel::arguments(pid.cast_signed(), self.argmax).unwrap_or_default(),
        )
    }

    fn executable(&self, pid: u32) -> Option<PathBuf> {
        pidpath(pid.cast_signed()).ok().map(Into::into)
    }

    fn directory(&self, pid: u32) -> Option<Directory> {
        let found = pidinfo::<Directories>(pid.cast_signed(), 0).ok()?;
        let mut known = self.directories.lock();
        known.directory(pid, &found.current.vnode())
    }

    fn is_terminal(&self, pid: u32, fd: u32) -> bool {
        pidfdinfo::<OpenFile>(pid.cast_signed(), fd.cast_signed())
            .is_ok_and(|file| file.node.vnode().is_terminal())
    }

    /// macOS has no pid namespaces.
    fn shares_pids(&self, _: u32) -> bool {
        true
    }

    fn credentials(&self, connection: BorrowedFd) -> io::Result<Credentials> {
        let pid = getsockopt(&connection, sockopt::LocalPeerPid).ok();
        Ok(Credentials {
            uid: getpeereid(connection)?.0.as_raw(),
            pid: pid.and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid > 0),
        })
    }

    /// Without pidfds, a pid could be reused only between this check and the signal.
    fn signal(&self, process: ProcessId, signal: Signal) -> io::Result<()> {
        let pid = i32::try_from(process.pid).ok().filter(|pid| *pid > 0);
        let pid = Pid::from_raw(pid.ok_or(io::ErrorKind::InvalidInput)?);
        match self.is_running(process).then(|| kill(pid, signal)) {
            Some(Err(error)) if error != Errno::ESRCH => Err(error.into()),
            _ => Ok(()),
        }
    }
}
