//! The questions that the libproc and sysctl crates do not ask ready-made.

use std::io;

use libproc::file_info::{PIDFDInfo, PIDFDInfoFlavor, pidfdinfo};
use libproc::net_info::{ProcFileInfo, SocketFDInfo, SocketInfoKind, VInfoStat};
use libproc::proc_pid::{PIDInfo, PidInfoFlavor};
use nix::libc;
use sysctl::{Ctl, CtlValue, Sysctl};

use super::facts::Vnode;
use super::sockets::{Described, UDP_ID};
use crate::observe::platform::Socket;

/// The table can outgrow its buffer between the call that sizes it and the one that fills it.
const TABLE_ATTEMPTS: usize = 4;

/// `struct vnode_info_path`.
#[repr(C)]
#[derive(Default)]
pub struct VnodePath {
    stat: VInfoStat,
    _type_and_file_system: [i32; 4],
    /// Arrays of more than 32 have no default.
    path: [[u8; 32]; 32],
}

/// `struct proc_vnodepathinfo`.
#[repr(C)]
pub struct Directories {
    pub current: VnodePath,
    _root: VnodePath,
}

/// `struct vnode_fdinfowithpath`.
#[repr(C)]
#[derive(Default)]
pub struct OpenFile {
    _file: ProcFileInfo,
    pub node: VnodePath,
}

const _: () = assert!(size_of::<Directories>() == size_of::<libc::proc_vnodepathinfo>());

impl PIDInfo for Directories {
    fn flavor() -> PidInfoFlavor {
        PidInfoFlavor::VNodePathInfo
    }
}

impl PIDFDInfo for OpenFile {
    fn flavor() -> PIDFDInfoFlavor {
        PIDFDInfoFlavor::VNodePathInfo
    }
}

impl VnodePath {
    pub fn vnode(&self) -> Vnode<'_> {
        Vnode { mode: self.stat.vst_mode, inode: self.stat.vst_ino, path: self.path.as_flattened() }
    }
}

pub fn setting(name: &str) -> io::Result<CtlValue> {
    Ctl::new(name).and_then(|it| it.value()).map_err(io::Error::other)
}

pub fn number(name: &str) -> Option<i32> {
    setting(name).ok()?.into_int().ok()
}

pub fn tcp_table() -> io::Result<Vec<u8>> {
    table("net.inet.tcp.pcblist_n")
}

pub fn udp_table() -> io::Result<Vec<u8>> {
    table("net.inet.udp.pcblist_n")
}

fn table(name: &str) -> io::Result<Vec<u8>> {
    let fetch = || setting(name);
    let table = (1..TABLE_ATTEMPTS).fold(fetch(), |table, _| table.or_else(|_| fetch()))?;
    table.into_struct().map_err(|_| io::Error::other(format!("{name} is not a table")))
}

/// The TCP or UDP socket behind a descriptor, with the id that the tables give it.
#[expect(unsafe_code, reason = "libproc returns the protocol's part and the address as C unions")]
pub fn socket(pid: i32, fd: i32) -> Option<Described> {
    let socket = pidfdinfo::<SocketFDInfo>(pid, fd).ok()?.psi;
    let (pcb, protocol_bit) = match socket.soi_kind.into() {
        // SAFETY: the kind says that the kernel filled in this member, which holds only integers.
        SocketInfoKind::Tcp => (unsafe { socket.soi_proto.pri_tcp.tcpsi_ini }, 0),
        SocketInfoKind::In if socket.soi_protocol == libc::IPPROTO_UDP => {
            // SAFETY: as above.
            (unsafe { socket.soi_proto.pri_in }, UDP_ID)
        }
        _ => return None,
    };
    // SAFETY: both members are sixteen plain bytes, and one of IPv4 is in the last four.
    let local = unsafe { pcb.insi_laddr.ina_6.s6_addr };
    Some(Described {
        socket: Socket {
            id: pcb.insi_gencnt | protocol_bit,
            address: Described::address(pcb.insi_vflag, local, pcb.insi_lport),
            uid: None,
            pid: Some(pid.cast_unsigned()),
        },
        foreign_port: Described::port(pcb.insi_fport),
        accepts: i32::from(socket.soi_options) & libc::SO_ACCEPTCONN != 0,
    })
}

/// `KERN_PROCARGS2`. With less `room` than `kern.argmax` the kernel may cut off its start.
#[expect(unsafe_code, reason = "the sysctl crate reads only settings that have a name")]
pub fn arguments(pid: i32, room: usize) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let (mut area, mut length) = (vec![0_u8; room], room);
    let (old, new) = (area.as_mut_ptr().cast(), std::ptr::null_mut());
    // SAFETY: the name has three parts, and the kernel writes at most `length` bytes to `area`.
    let status = unsafe { libc::sysctl(name.as_mut_ptr(), 3, old, &raw mut length, new, 0) };
    area.truncate(length);
    (status == 0).then_some(area)
}
