//! System calls, made without libc.

mod processes;

use core::arch::asm;
use core::ffi::CStr;

pub use self::processes::*;

#[derive(Clone, Copy, PartialEq)]
pub struct Errno(pub i32);

pub type Result<T> = core::result::Result<T, Errno>;

pub const EPERM: Errno = Errno(1);
pub const EINTR: Errno = Errno(4);
pub const EAGAIN: Errno = Errno(11);
pub const EACCES: Errno = Errno(13);
pub const EINVAL: Errno = Errno(22);
pub const ENOSYS: Errno = Errno(38);
pub const EADDRINUSE: Errno = Errno(98);
pub const EADDRNOTAVAIL: Errno = Errno(99);
pub const EINPROGRESS: Errno = Errno(115);

pub const POLLIN: i16 = 1;
pub const POLLOUT: i16 = 4;
pub const O_RDONLY: usize = 0;
pub const O_WRONLY: usize = 1;
pub const O_APPEND: usize = 0o2000;
const O_NOCTTY: usize = 0o400;
const O_NONBLOCK: usize = 0o4000;
const O_CLOEXEC: usize = 0o2000000;
const AT_FDCWD: usize = -100_isize as usize;

/// A system call's number on x86-64 and on AArch64.
#[derive(Clone, Copy)]
pub struct Number(pub usize, pub usize);

impl Number {
    pub const fn here(self) -> usize {
        if cfg!(target_arch = "x86_64") { self.0 } else { self.1 }
    }
}

pub const BIND: Number = Number(49, 200);
pub const CONNECT: Number = Number(42, 203);
pub const GETPEERNAME: Number = Number(52, 205);
pub const GETSOCKNAME: Number = Number(51, 204);
const CLOCK_GETTIME: Number = Number(228, 113);
pub const CLONE: Number = Number(56, 220);
const CLOSE: Number = Number(3, 57);
const CLOSE_RANGE: Number = Number(436, 436);
const EXECVE: Number = Number(59, 221);
const EXIT_GROUP: Number = Number(231, 94);
const FACCESSAT: Number = Number(269, 48);
const FGETXATTR: Number = Number(193, 10);
const GETCWD: Number = Number(79, 17);
const GETPGID: Number = Number(121, 155);
const GETSOCKOPT: Number = Number(55, 209);
pub const IOCTL: Number = Number(16, 29);
const MMAP: Number = Number(9, 222);
const MUNMAP: Number = Number(11, 215);
const OPENAT: Number = Number(257, 56);
const PIDFD_GETFD: Number = Number(438, 438);
const PIDFD_OPEN: Number = Number(434, 434);
const PPOLL: Number = Number(271, 73);
const PREAD: Number = Number(17, 67);
const READ: Number = Number(0, 63);
const READLINKAT: Number = Number(267, 78);
const SENDTO: Number = Number(44, 206);
const SETSOCKOPT: Number = Number(54, 208);
pub const SIGACTION: Number = Number(13, 134);
const SIGPROCMASK: Number = Number(14, 135);
const SOCKET: Number = Number(41, 198);
const STATX: Number = Number(332, 291);
const WAIT4: Number = Number(61, 260);
const WRITE: Number = Number(1, 64);

/// # Safety
///
/// Each argument that the call takes for a pointer must be valid for what the call does with it.
pub unsafe fn call<const N: usize>(number: Number, arguments: [usize; N]) -> Result<usize> {
    let [a, b, c, d, e, f] = core::array::from_fn(|it| arguments.get(it).copied().unwrap_or(0));
    let number = number.here();
    let result: isize;
    // SAFETY: these are the kernel's calling conventions.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _,
            options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack));
    }
    usize::try_from(result).map_err(|_| Errno(-result as i32))
}

/// The filter lets a call pass that has this for a sixth argument.
pub const UNFILTERED: u32 = 0xbe47_4be4;

/// Makes one of the four calls that the filter stops, and that a mover has dealt with already.
///
/// # Safety
///
/// As for [`call`].
pub unsafe fn unfiltered(number: Number, [a, b, c]: [usize; 3]) -> Result<()> {
    unsafe { call(number, [a, b, c, 0, 0, UNFILTERED as usize]) }.map(drop)
}

pub fn address_of<T: ?Sized>(value: *const T) -> usize {
    value.expose_provenance()
}

/// A descriptor that someone else owns.
#[derive(Clone, Copy)]
pub struct Fd(pub usize);

/// A descriptor that is closed when this is dropped.
pub struct Owned(pub Fd);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        let _ = unsafe { call(CLOSE, [self.0.0]) };
    }
}

pub fn owned(fd: usize) -> Owned {
    Owned(Fd(fd))
}

// SAFETY: in each function from here on, every pointer comes from a reference that outlives the
// call, and goes with the length of what it refers to.

impl Fd {
    pub fn read(self, buffer: &mut [u8]) -> Result<usize> {
        unsafe { call(READ, [self.0, address_of(buffer.as_mut_ptr()), buffer.len()]) }
    }

    pub fn read_at(self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let start = address_of(buffer.as_mut_ptr());
        unsafe { call(PREAD, [self.0, start, buffer.len(), offset as usize]) }
    }

    pub fn write(self, bytes: &[u8]) -> Result<usize> {
        unsafe { call(WRITE, [self.0, address_of(bytes), bytes.len()]) }
    }

    /// Writes to a socket, with no SIGPIPE if its peer has gone.
    pub fn send(self, bytes: &[u8]) -> Result<usize> {
        const MSG_NOSIGNAL: usize = 0x4000;
        unsafe { call(SENDTO, [self.0, address_of(bytes), bytes.len(), MSG_NOSIGNAL]) }
    }

    /// Waits for `events`, and returns those that came. There are none after a timeout.
    pub fn poll(self, events: i16, millis: u64) -> Result<i16> {
        #[repr(C)]
        struct PollFd(i32, i16, i16);
        let mut entry = PollFd(self.0 as i32, events, 0);
        let mut timeout = [millis / 1000, millis % 1000 * 1_000_000];
        unsafe { call(PPOLL, [address_of(&raw mut entry), 1, address_of(&raw mut timeout)]) }?;
        Ok(entry.2)
    }

    pub fn option<T: Copy + Default>(self, (level, name): (usize, usize)) -> Result<T> {
        let (mut value, mut length) = (T::default(), size_of::<T>() as u32);
        let (to_value, to_length) = (address_of(&raw mut value), address_of(&raw mut length));
        unsafe { call(GETSOCKOPT, [self.0, level, name, to_value, to_length]) }.map(|_| value)
    }

    pub fn set_option(self, (level, name): (usize, usize), value: u32) -> Result<usize> {
        unsafe { call(SETSOCKOPT, [self.0, level, name, address_of(&value), size_of::<u32>()]) }
    }

    fn facts(self) -> Result<[u64; 32]> {
        const AT_EMPTY_PATH: usize = 0x1000;
        const MODE_AND_INODE: usize = 0x102;
        let mut facts = [0_u64; 32];
        let to_facts = address_of(&raw mut facts);
        unsafe { call(STATX, [self.0, address_of(c""), AT_EMPTY_PATH, MODE_AND_INODE, to_facts]) }?;
        Ok(facts)
    }

    /// Whether starting its file gives rights: those of its owner or group, or capabilities.
    pub fn gives_rights(self) -> bool {
        let name = address_of(c"security.capability");
        !self.facts().is_ok_and(|facts| facts[3] >> 32 & 0o6000 == 0)
            || unsafe { call(FGETXATTR, [self.0, name]) }.is_ok()
    }

    /// The device and the inode of its file.
    pub fn identity(self) -> Result<(u64, u64)> {
        let facts = self.facts()?;
        let (major, minor) = (facts[17] & 0xffff_ffff, facts[17] >> 32);
        // This is how `stat` joins the two numbers.
        let device = (major & !0xfff) << 32 | (major & 0xfff) << 8;
        Ok((device | (minor & !0xff) << 12 | minor & 0xff, facts[4]))
    }

    /// The process group that is in the foreground, if this is the controlling terminal.
    pub fn foreground(self) -> Result<usize> {
        const TIOCGPGRP: usize = 0x540f;
        let mut group = 0_u32;
        unsafe { call(IOCTL, [self.0, TIOCGPGRP, address_of(&raw mut group)]) }?;
        Ok(group as usize)
    }

    pub fn is_terminal(self) -> bool {
        const TIOCGWINSZ: usize = 0x5413;
        unsafe { call(IOCTL, [self.0, TIOCGWINSZ, address_of([0_u16; 4].as_mut_ptr())]) }.is_ok()
    }
}

pub fn open(path: &CStr, flags: usize) -> Result<Owned> {
    let flags = flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    unsafe { call(OPENAT, [AT_FDCWD, address_of(path), flags, 0o600]) }.map(owned)
}

pub fn exists(path: &CStr) -> bool {
    unsafe { call(FACCESSAT, [AT_FDCWD, address_of(path), 0]) }.is_ok()
}

pub fn is_executable(path: &CStr) -> bool {
    const X_OK: usize = 1;
    unsafe { call(FACCESSAT, [AT_FDCWD, address_of(path), X_OK]) }.is_ok()
}

/// As much of a file as one read puts in `buffer`, which is nothing if the file cannot be read.
pub fn read_start<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let length = open(path, O_RDONLY).and_then(|file| file.0.read(buffer));
    buffer.get(..length.unwrap_or(0)).unwrap_or_default()
}

pub fn read_link(path: &CStr, buffer: &mut [u8]) -> Result<usize> {
    let start = address_of(buffer.as_mut_ptr());
    unsafe { call(READLINKAT, [AT_FDCWD, address_of(path), start, buffer.len()]) }
}

/// Returns the length of the path.
pub fn current_directory(buffer: &mut [u8]) -> Result<usize> {
    let with_zero = unsafe { call(GETCWD, [address_of(buffer.as_mut_ptr()), buffer.len()]) }?;
    Ok(with_zero.saturating_sub(1))
}

/// Connects to a Unix socket, without waiting for room in its queue.
pub fn dial(path: &[u8]) -> Result<Owned> {
    const AF_UNIX: u16 = 1;
    const SOCK_STREAM: usize = 1;
    #[repr(C)]
    struct UnixAddress(u16, [u8; 108]);
    let address =
        UnixAddress(AF_UNIX, core::array::from_fn(|it| path.get(it).copied().unwrap_or(0)));
    let kind = SOCK_STREAM | O_NONBLOCK | O_CLOEXEC;
    let socket = unsafe { call(SOCKET, [AF_UNIX.into(), kind]) }.map(owned)?;
    unsafe { unfiltered(CONNECT, [socket.0.0, address_of(&address), size_of::<UnixAddress>()]) }?;
    Ok(socket)
}

/// A copy of another process's descriptor, which shares its place in the file.
pub fn descriptor_of(pid: usize, fd: Fd) -> Result<Owned> {
    let process = unsafe { call(PIDFD_OPEN, [pid, 0]) }.map(owned)?;
    unsafe { call(PIDFD_GETFD, [process.0.0, fd.0, 0]) }.map(owned)
}

/// A `pid` of 0 stands for this process.
pub fn process_group(pid: usize) -> usize {
    unsafe { call(GETPGID, [pid]) }.unwrap_or(0)
}

/// Milliseconds since some fixed moment.
pub fn now() -> u64 {
    const CLOCK_MONOTONIC: usize = 1;
    let mut time = [0_u64; 2];
    let _ = unsafe { call(CLOCK_GETTIME, [CLOCK_MONOTONIC, address_of(&raw mut time)]) };
    time[0] * 1000 + time[1] / 1_000_000
}

pub fn sleep(millis: u64) {
    // The kernel skips a negative descriptor.
    let _ = Fd(usize::MAX).poll(0, millis);
}
