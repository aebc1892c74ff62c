//! Which checkout the process is in, and what the table says there.

use super::process::Process;
use super::searching::search;
use super::sys::{self, Fd, O_RDONLY};
use super::text::{Text, after};
use crate::ORIGIN;
use crate::table::{Call, Found, LONGEST_ROOT, Verdict, is_within, number, split};

pub type Directory = Text<{ LONGEST_ROOT + 24 }>;

/// A directory of the process's checkout, and the table's verdict there.
pub struct Whereabouts {
    pub directory: Directory,
    pub verdict: Verdict,
    /// The number leads to a copy of one of the machine's databases.
    pub is_copy: bool,
}

/// What lies at the root of a checkout that the table does not list.
#[derive(PartialEq)]
enum Unlisted {
    /// It may be a project's new worktree, so no checkout around it may answer for it.
    Worktree,
    /// A submodule, a vendored clone, or a repository that is not registered.
    Repository,
}

/// Gives nothing if the call is none of berth's business.
pub fn find(
    process: &impl Process,
    call: Call,
    number: u16,
    socket: Option<Fd>,
) -> Option<Whereabouts> {
    if process.is_off() {
        return None;
    }
    let ((here, is_deleted), name) = (current_directory(process), process.name());
    let search = |directory| search(call, number, directory, split(&name, 0).0);
    let found = search(here.bytes());
    // A network of its own does not keep a process from the machine's Unix sockets.
    let is_apart =
        || call != Call::ConnectSocket && is_other_network(process, found.network, socket);
    if found.is_exempt || is_apart() {
        return None;
    }
    let listed_length = found.checkout.map_or(0, |(length, _)| length);
    let unlisted = unlisted_below(here.bytes(), listed_length);
    match (&unlisted, found.checkout) {
        (Some((Unlisted::Worktree, length)), _) => {
            let directory = Text::of(&[here.bytes().get(..*length)?]);
            return Some(Whereabouts { directory, verdict: Verdict::Ask, is_copy: false });
        }
        (_, Some((length, verdict))) => {
            return Some(Whereabouts {
                directory: Text::of(&[here.bytes().get(..length)?]),
                verdict,
                is_copy: found.is_copy,
            });
        }
        _ => {}
    }
    let origin = process.variable(ORIGIN)?;
    let inherits = is_deleted
        || is_nowhere(process, here.bytes())
        || is_within(here.bytes(), origin)
        || (process.run().is_some() && unlisted.is_none());
    let Found { checkout, is_copy, .. } = inherits.then(|| search(origin))?;
    let listed = checkout.filter(|(length, _)| *length == origin.len());
    let verdict = listed.map_or(Verdict::Ask, |(_, verdict)| verdict);
    Some(Whereabouts { directory: Text::of(&[origin]), verdict, is_copy })
}

/// The length of the root of the checkout that a file is in, unless berth never moves a program of
/// this `name`.
pub fn root_around(file: &[u8], name: &[u8]) -> Option<usize> {
    let found = Some(search(Call::Bind, 0, file, name)).filter(|it| !it.is_exempt)?;
    let listed = found.checkout.map(|(length, _)| length);
    match unlisted_below(file, listed.unwrap_or(0)) {
        Some((Unlisted::Worktree, length)) => Some(length),
        _ => listed,
    }
}

/// The path, which may be cut short, and whether the directory was deleted.
fn current_directory(process: &impl Process) -> (Directory, bool) {
    let (mut path, mut is_deleted) = (Directory::of(&[]), false);
    path.fill(|room| {
        let own = (process.pid() == 0).then(|| sys::current_directory(room).ok());
        own.flatten().unwrap_or_else(|| {
            let length = sys::read_link(process.in_proc("cwd").path(), room).unwrap_or(0);
            let former = room.get(..length).and_then(|it| it.strip_suffix(b" (deleted)"));
            is_deleted = former.is_some();
            former.map_or(length, <[u8]>::len)
        })
    });
    (path, is_deleted)
}

/// Whether programs go to this directory to be nowhere in particular.
fn is_nowhere(process: &impl Process, directory: &[u8]) -> bool {
    let is_under = |root: &[u8]| {
        let root = root.strip_suffix(b"/").unwrap_or(root);
        !root.is_empty() && is_within(directory, root)
    };
    let is_shared_temporary = is_under(b"/tmp") || is_under(b"/var/tmp");
    directory == b"/"
        || process.variable("TMPDIR").is_some_and(is_under)
        || (is_shared_temporary && !process.variable("HOME").is_some_and(is_under))
}

fn is_other_network(
    process: &impl Process,
    (cookie, inode): (u64, u64),
    socket: Option<Fd>,
) -> bool {
    const SO_NETNS_COOKIE: (usize, usize) = (1, 71);
    if let Some(Ok(own)) = socket.map(|it| it.option::<u64>(SO_NETNS_COOKIE)) {
        return cookie != 0 && own != cookie;
    }
    // Before Linux 5.14 only the process tells.
    let mut link = Text::<32>::of(&[]);
    link.fill(|room| sys::read_link(process.in_proc("ns/net").path(), room).unwrap_or(0));
    inode != 0 && after(link.bytes(), b"[").and_then(number).is_some_and(|own| own != inode)
}

/// Looks for checkouts around `directory` whose roots are longer than `listed_length`. Returns the
/// innermost worktree, else the innermost repository, with the length of its root.
#[inline(never)]
fn unlisted_below(directory: &[u8], listed_length: usize) -> Option<(Unlisted, usize)> {
    let mut repository = None;
    for length in (listed_length + 1..=directory.len()).rev() {
        let is_whole_name = matches!(directory.get(length), None | Some(b'/'));
        match directory.get(..length).filter(|_| is_whole_name).and_then(unlisted_at) {
            Some(Unlisted::Worktree) => return Some((Unlisted::Worktree, length)),
            Some(kind) => repository = repository.or(Some((kind, length))),
            None => {}
        }
    }
    repository
}

fn unlisted_at(root: &[u8]) -> Option<Unlisted> {
    let inside = |name: &[u8]| Text::<{ LONGEST_ROOT + 40 }>::of(&[root, name]);
    let mut pointer = [0; LONGEST_ROOT];
    let mut read =
        |name| sys::open(inside(name).path(), O_RDONLY).map(|it| it.0.read(&mut pointer));
    // Each of these is a directory in a repository's main checkout, and a file in the others.
    let is_worktree = match read(b"/.git") {
        // A submodule has such a file too, but it does not lead to `worktrees/NAME`.
        Ok(Ok(length)) => {
            pointer.get(..length)?.rsplit(|byte| *byte == b'/').nth(1) == Some(b"worktrees")
        }
        Ok(Err(_)) => false,
        Err(_) => read(b"/.jj/repo").ok()?.is_ok(),
    };
    Some(if is_worktree { Unlisted::Worktree } else { Unlisted::Repository })
}
