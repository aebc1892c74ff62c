//! What the kernel's values mean.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::domain::policy::defaults::System;
use crate::domain::policy::range::Range;
use crate::domain::registry::{ProcessId, Uptime};
use crate::observe::platform::{Directory, Process};

const NAME_BYTES: usize = 16;
/// Beyond this many, the directories of processes that have ended are forgotten.
const MOST_DIRECTORIES: usize = 4096;
const P_EXEC: i32 = 0x4000;
const SZOMB: i8 = 5;
const S_IFMT: u16 = 0o170_000;
const S_IFCHR: u16 = 0o020_000;

/// What berth needs of a `kinfo_proc`.
pub struct ProcessEntry<'a> {
    pub pid: u32,
    pub parent: u32,
    pub name: &'a [u8],
    pub state: i8,
    pub flags: i32,
    /// Since 1970.
    pub started: Duration,
}

/// An open file or a working directory.
pub struct Vnode<'a> {
    pub mode: u16,
    pub inode: u64,
    pub path: &'a [u8],
}

/// From `kern.bootsessionuuid`. `kern.boottime` would not do: it moves with the clock.
pub fn boot(session: &str) -> u64 {
    uuid::Uuid::try_parse(session).map_or(1, |id| id.as_u64_pair().1)
}

/// macOS stamps a process with the date, once, and shows other users' by no other clock.
pub fn moment(boot: u64, since_1970: Duration) -> Uptime {
    Uptime { boot, millis: u64::try_from(since_1970.as_millis()).unwrap_or(u64::MAX) }
}

/// From `net.inet.ip.portrange.first` and `.last`, which may come in either order.
pub fn system(ends: [Option<i32>; 2]) -> System {
    match ends.map(|end| u16::try_from(end?).ok()) {
        [Some(a), Some(b)] => System { ephemeral: Range::new(a.min(b), a.max(b)), ..System::MACOS },
        _ => System::MACOS,
    }
}

impl ProcessEntry<'_> {
    pub fn running(&self, boot: u64) -> Option<Process> {
        (self.state != SZOMB).then(|| Process {
            id: ProcessId { pid: self.pid, started: moment(boot, self.started) },
            parent: self.parent,
            name: String::from_utf8_lossy(until_zero(self.name)).into(),
            is_fork: self.flags & P_EXEC == 0,
            image: None,
        })
    }
}

impl Vnode<'_> {
    fn path(&self) -> &Path {
        OsStr::from_bytes(until_zero(self.path)).as_ref()
    }

    pub fn is_terminal(&self) -> bool {
        self.mode & S_IFMT == S_IFCHR && self.path.starts_with(b"/dev/tty")
    }
}

/// The working directory that each process was last seen in. A deleted directory's path may come
/// back empty.
#[derive(Default)]
pub struct LastDirectories(HashMap<(u32, u64), PathBuf>);

impl LastDirectories {
    /// macOS does not mark a deleted directory: its last path leads nowhere, or to a new one.
    pub fn directory(&mut self, pid: u32, vnode: &Vnode) -> Option<Directory> {
        let key = (pid, Some(vnode.inode).filter(|inode| *inode != 0)?);
        if vnode.path().has_root() {
            if self.0.len() >= MOST_DIRECTORIES {
                self.0.retain(|(pid, _), _| kill(Pid::from_raw(pid.cast_signed()), None).is_ok());
            }
            self.0.insert(key, vnode.path().into());
        }
        Some(Directory {
            path: self.0.get(&key)?.clone(),
            deleted: false,
            inode: Some(vnode.inode),
        })
    }
}

/// The kernel cuts a process's name short, and its executable then has the rest.
pub fn whole_name(name: String, executable: impl FnOnce() -> Option<PathBuf>) -> String {
    let file = (name.len() >= NAME_BYTES).then(executable).flatten();
    let whole = file.as_ref().and_then(|file| file.file_name()?.to_str());
    whole.filter(|whole| whole.starts_with(&name)).map_or(name, Into::into)
}

/// The name that Linux would give a process.
///
/// macOS names it after the file that was run. So a title, which Node puts in its first argument,
/// does not show, and nor does a Python program's script or the link by which OrbStack was started.
pub fn known_name(name: String, arguments: impl FnOnce() -> Vec<String>) -> String {
    let is_python = berth_programs::program(&name) == "python";
    if !is_python && !["node", "docker-tools"].contains(&name.as_str()) {
        return name;
    }
    let arguments = arguments();
    let file = |word: &String| word.rsplit('/').next().map(String::from);
    let known = match &arguments[..] {
        [_, script, ..] if is_python && script.contains("/bin/") => file(script),
        _ if is_python => Some(name.to_lowercase()),
        [first, ..] if first.starts_with('/') || !first.contains(' ') => file(first),
        titled => titled.first().map(|title| title.chars().take(NAME_BYTES - 1).collect()),
    };
    known.filter(|it| !it.is_empty()).unwrap_or(name)
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_named_by_its_title_its_script_or_its_link() {
        let python = "/Library/Frameworks/Python.framework/Python.app/Contents/MacOS/Python";
        for (name, arguments, expected) in [
            ("node", &["PM2 v6.0.8: God Daemon (/Users/me/.pm2)"][..], "PM2 v6.0.8: God"),
            ("node", &["/Users/me/My Tools/bin/node", "a.js"], "node"),
            ("node", &[], "node"),
            ("Python", &[python, "/opt/homebrew/bin/supervisord"], "supervisord"),
            ("Python", &[python, "manage.py", "runserver"], "python"),
            ("docker-tools", &["docker", "compose", "up"], "docker"),
            ("zsh", &["-zsh"], "zsh"),
        ] {
            let arguments = || arguments.iter().map(ToString::to_string).collect();
            assert_eq!(known_name(name.into(), arguments), expected);
        }
    }

    #[test]
    fn a_zombie_has_exited_and_a_fork_has_run_no_program() {
        let started = Duration::from_micros(1_500_900);
        let entry = |state, flags| {
            ProcessEntry { pid: 9, parent: 1, name: b"node\0ash", state, flags, started }.running(7)
        };
        let worker = entry(2, 0x4).unwrap();
        assert_eq!(worker.id.started, Uptime { boot: 7, millis: 1500 });
        assert_eq!((worker.name.as_str(), worker.is_fork), ("node", true));
        assert!(!entry(2, 0x4004).unwrap().is_fork);
        assert!(entry(5, 0x4004).is_none());
    }

    #[test]
    fn the_boot_and_the_ephemeral_range_come_from_their_settings() {
        assert_eq!(boot("0A1B2C3D-0000-4000-8000-00000000002A"), 0x8000_0000_0000_002a);
        assert_eq!(system([Some(65535), Some(32768)]).ephemeral, Range::new(32768, 65535));
        assert_eq!(system([Some(-1), None]).ephemeral, Range::new(49152, 65535));
    }

    #[test]
    fn only_a_tty_device_is_a_terminal() {
        let is_terminal = |mode, path| Vnode { mode, inode: 1, path }.is_terminal();
        assert!(is_terminal(0o020_620, b"/dev/ttys003\0"));
        assert!(!is_terminal(0o020_666, b"/dev/null\0"));
        assert!(!is_terminal(0o100_644, b"/dev/ttyfile\0"));
    }

    #[test]
    fn a_directory_that_is_gone_or_replaced_was_deleted() {
        let vnode = Vnode { mode: 0, inode: 7, path: b"/shop\0stale" };
        let deleted = |now| {
            let found = LastDirectories::default().directory(9, &vnode).unwrap();
            found.settled(|path| (path == Path::new("/shop")).then_some(now)?).deleted
        };
        let (same, replaced, gone, unknown) = (Some(Some(7)), Some(Some(8)), Some(None), None);
        assert_eq!([same, replaced, gone, unknown].map(deleted), [false, true, true, false]);
    }

    #[test]
    fn a_directory_whose_path_comes_back_empty_keeps_its_last_one() {
        let mut known = LastDirectories::default();
        let mut path =
            |pid, path| Some(known.directory(pid, &Vnode { mode: 0, inode: 7, path })?.path);
        assert_eq!(path(9, b"/shop\0"), Some("/shop".into()));
        assert_eq!((path(9, b"\0"), path(10, b"\0")), (Some("/shop".into()), None));
    }

    #[test]
    fn a_name_that_was_cut_short_is_completed_from_the_executable() {
        let name = |name: &str, file: &str| whole_name(name.into(), || Some(file.into()));
        assert_eq!(name("Google Chrome He", "/A/Google Chrome Helper"), "Google Chrome Helper");
        assert_eq!(name("a-title-of-its-ow", "/bin/node"), "a-title-of-its-ow");
        assert_eq!(name("node", "/bin/nodemon"), "node");
    }
}
