//! Which programs get the filter.
//!
//! A filter makes setuid programs powerless in all that its program starts. So it goes only on
//! programs that bypass libc, and that were built in a checkout, are known servers, or have a
//! database driver. Without the filter, one of the last kind would work on main's data.

use core::ffi::CStr;

use super::daemon::is_installed;
use super::process::{Own, Process, beside_library};
use super::searching;
use super::sys::{self, Fd, O_RDONLY};
use super::text::Text;
use super::whereabouts::{self, Directory};
use crate::FILTER;
use crate::elf::{bypasses_libc, has_go_driver};
use crate::table::Call;
use crate::treatment::{self, Treatment};

/// What this process must do to the program at `path` in starting it.
pub fn treatment(path: &CStr) -> Treatment {
    // This is all that starting any other program costs.
    let file = sys::open(path, O_RDONLY).ok();
    let file = file.filter(|file| bypasses_libc(|buffer, at| file.0.read_at(buffer, at).ok()));
    let file = file.filter(|file| sys::is_executable(path) && !file.0.gives_rights());
    file.and_then(|file| by_place(file.0)).unwrap_or(Treatment::Spare)
}

/// Whether this process is one whose programs berth moves.
pub fn is_in_checkout() -> bool {
    is_installed() && whereabouts::find(&Own, Call::Bind, 0, None).is_some()
}

#[inline(never)]
fn by_place(file: Fd) -> Option<Treatment> {
    // A debugger counts the programs that start, and would take the filter's for its own.
    if !is_in_checkout() || Own.status(b"TracerPid:\t") != Some(0) {
        return None;
    }
    let (mut link, mut path) = (Own.in_proc("fd/"), Directory::of(&[]));
    link.push_number(file.0 as u64);
    path.fill(|room| sys::read_link(link.path(), room).unwrap_or(0));
    let name = path.bytes().rsplit(|byte| *byte == b'/').next()?;
    let mut listed = None;
    let each = |line: &[u8]| listed = Treatment::by_line(line, name).or(listed);
    searching::for_each_line(beside_library(treatment::FILE).path(), each);
    listed.or_else(|| {
        let root = whereabouts::root_around(path.bytes(), name);
        let inside = root.and_then(|root| path.bytes().get(root..));
        let is_built =
            inside.is_some_and(|it| !it.rsplit(|byte| *byte == b'/').skip(1).any(holds_installed));
        let is_wanted = is_built || has_go_driver(|buffer, at| file.read_at(buffer, at).ok());
        (is_wanted && name != FILTER.as_bytes()).then_some(Treatment::Filter)
    })
}

/// Whether a directory of this name holds other people's programs, such as esbuild and turbo.
fn holds_installed(name: &[u8]) -> bool {
    match name {
        b"node_modules" | b"site-packages" | b"vendor" | b"venv" => true,
        b".air" | b".build" | b".tmp" => false,
        _ => name.starts_with(b"."),
    }
}

/// The file that `execvp` would start for `name`.
pub fn on_path(name: &[u8]) -> Option<Directory> {
    if name.contains(&b'/') {
        return Some(Text::of(&[name]));
    }
    let mut directories = Own.variable("PATH")?.split(|byte| *byte == b':');
    directories.find_map(|directory| {
        let path = Text::of(&[if directory.is_empty() { b"." } else { directory }, b"/", name]);
        sys::is_executable(path.path()).then_some(path)
    })
}
