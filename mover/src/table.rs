//! The table of settled numbers: the file that the daemon publishes and every mover reads.
//!
//! ```text
//! network 4096 4026531840
//! edition 5f1d0c9be2a4417b
//! bind except ssh,kubectl
//! bind sure 1-1023 32768-60999
//! connect likely 1-65535
//! project
//! connect likely 3000:0
//! checkout /home/me/shop
//! bind likely 3000:11000
//! connect sure 3000:11000
//! ```
//!
//! The edition is a digest of the rest, so a mover that has searched one table knows it again.
//!
//! A rule names a call, says how far a mover may trust it, and lists numbers. `3000:11000` moves
//! a number, and any other entry leaves its numbers as they are. Nothing listens on port 0, so a
//! connection that is moved there is refused.
//!
//! The rules before the first `project` hold everywhere, those after it hold in that project, and
//! those after a `checkout` hold in that checkout. The last rule that matches wins.
//!
//! `socket 5432 /run/postgresql/.s.PGSQL.5432` gives a number to a database's Unix socket. The
//! rules for `connect-socket` move that number to a port, which stands for the socket
//! `data/PORT.sock` in the state directory. `copies 5432` says that a checkout's number leads to
//! its copy of a database.
//!
//! A running program keeps the mover that it started with through an upgrade, so the format only
//! ever gains new kinds of line, which a mover ignores.

#[cfg(not(as_library))]
pub mod writing;

/// The table's name in the state directory.
pub const FILE: &str = "moves";
/// The table leaves out a checkout whose root is longer than this, so its movers always ask.
pub const LONGEST_ROOT: usize = 1000;
/// The port that stands for a refusal.
pub const CLOSED: u16 = 0;
/// The directory, in the state directory, that has each copy's Unix socket under its port.
pub const DOORS: &str = "data";
pub const DOOR_SUFFIX: &str = ".sock";
/// The file that has the `socket` lines of the databases with copies, for when the table is
/// missing.
pub const SOCKETS_FILE: &str = "sockets";
/// The secret, in root's state directory, with which a process that has given up root enters a
/// copy's door. It sends that first, after one byte for the kind of socket that it asked for.
pub const PASS_FILE: &str = "pass";
pub const PASS_BYTES: usize = 16;
pub const STANDS_FOR_TCP: u8 = 0xb0;
pub const STANDS_FOR_UNIX: u8 = 0xb1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Bind,
    Connect,
    /// A connection to the Unix socket of one of the machine's databases.
    ConnectSocket,
}

impl Call {
    /// Its name in the table, which is also that of the daemon's operation.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bind => "bind",
            Self::Connect => "connect",
            Self::ConnectSocket => "connect-socket",
        }
    }
}

/// What the table says of a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// Use this port, and ask nobody.
    Sure(u16),
    /// Ask the daemon, and use this port if it does not answer at once.
    Likely(u16),
    /// Only the daemon can say.
    #[default]
    Ask,
}

/// Reads the table a line at a time, for one call in one directory.
pub struct Search<'a> {
    call: Call,
    number: u16,
    directory: &'a [u8],
    program: &'a [u8],
    scope: Scope,
    everywhere: Verdict,
    in_project: Verdict,
    pub found: Found,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Found {
    /// The innermost checkout around the directory: the length of its root, and its verdict.
    pub checkout: Option<(usize, Verdict)>,
    /// The program is one whose call is never moved.
    pub is_exempt: bool,
    /// In that checkout, the number leads to a copy of one of the machine's databases.
    pub is_copy: bool,
    /// The daemon's network namespace, by its cookie and by its inode. 0 stands for unknown.
    pub network: (u64, u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Everywhere,
    Project,
    OwnCheckout,
    OtherCheckout,
}

impl<'a> Search<'a> {
    pub fn new(call: Call, number: u16, directory: &'a [u8], program: &'a [u8]) -> Self {
        let (everywhere, in_project) = (Verdict::Ask, Verdict::Ask);
        let (scope, found) = (Scope::Everywhere, Found::default());
        Self { call, number, directory, program, scope, everywhere, in_project, found }
    }

    pub fn read(&mut self, line: &[u8]) {
        match split(line, b' ') {
            (b"project", _) => (self.scope, self.in_project) = (Scope::Project, self.everywhere),
            (b"checkout", root) => self.enter(root),
            _ if self.scope == Scope::OtherCheckout => {}
            (b"network", names) => {
                let (cookie, inode) = split(names, b' ');
                self.found.network = (number(cookie).unwrap_or(0), number(inode).unwrap_or(0));
            }
            (b"copies", numbers) if self.call == Call::Connect => {
                let mut numbers = numbers.split(|byte| *byte == b' ');
                self.found.is_copy |= numbers.any(|it| port_by(it, self.number).is_some());
            }
            (call, rule) if call == self.call.name().as_bytes() => self.apply(rule),
            _ => {}
        }
    }

    fn enter(&mut self, root: &[u8]) {
        let is_inner = self.found.checkout.is_none_or(|(outer, _)| root.len() > outer);
        self.scope = Scope::OtherCheckout;
        if is_inner && is_within(self.directory, root) {
            self.scope = Scope::OwnCheckout;
            self.found.is_copy = false;
            self.found.checkout = Some((root.len(), self.in_project));
        }
    }

    fn apply(&mut self, rule: &[u8]) {
        let (trust, entries) = split(rule, b' ');
        if trust == b"except" {
            self.found.is_exempt |= is_listed(self.program, entries);
            return;
        }
        let mut ports = entries.split(|byte| *byte == b' ');
        let Some(port) = ports.find_map(|entry| port_by(entry, self.number)) else { return };
        let verdict = match trust {
            b"sure" => Verdict::Sure(port),
            b"likely" => Verdict::Likely(port),
            _ => Verdict::Ask,
        };
        match (self.scope, &mut self.found.checkout) {
            (Scope::Everywhere, _) => self.everywhere = verdict,
            (Scope::OwnCheckout, Some((_, own))) => *own = verdict,
            _ => self.in_project = verdict,
        }
    }
}

/// The number that a line gives to the Unix socket at `path`, if it is about that socket.
pub fn socket_number(line: &[u8], path: &[u8]) -> Option<u16> {
    let (digits, listed) = split(line.strip_prefix(b"socket ")?, b' ');
    number(digits).filter(|_| listed == path)?.try_into().ok()
}

/// The port that an entry gives a number, if the entry is about it.
fn port_by(entry: &[u8], wanted: u16) -> Option<u16> {
    let (numbers, port) = split(entry, b':');
    let (first, last) = split(numbers, b'-');
    let first = number(first)?;
    let is_about = (first..=number(last).unwrap_or(first)).contains(&wanted.into());
    is_about.then(|| number(port).and_then(|it| it.try_into().ok()).unwrap_or(wanted))
}

/// Whether a list with commas has a name, in any case. An entry that ends in `*` is only the start
/// of one.
pub(crate) fn is_listed(name: &[u8], list: &[u8]) -> bool {
    list.split(|byte| *byte == b',').any(|entry| match entry.strip_suffix(b"*") {
        Some(start) => name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
        None => name.eq_ignore_ascii_case(entry),
    })
}

pub(crate) fn is_within(path: &[u8], directory: &[u8]) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}

/// What comes before the first `separator`, and what comes after it.
pub(crate) fn split(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut parts = text.splitn(2, |byte| *byte == separator);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// The number that `text` starts with.
pub(crate) fn number(text: &[u8]) -> Option<u64> {
    let mut digits = text.iter().map_while(|byte| char::from(*byte).to_digit(10)).map(u64::from);
    let first = digits.next()?;
    digits.try_fold(first, |sum, digit| sum.checked_mul(10)?.checked_add(digit))
}

#[cfg(test)]
mod tests {
    use super::writing::{Rule, Writer};
    use super::*;

    fn table() -> Vec<u8> {
        let mut table = Writer::new((7, 9));
        table.except(Call::Connect, ["ssh", "google chrome*"]);
        table.rules(Call::Connect, [Rule::range(1..=65535, Verdict::Likely)]);
        table.rules(Call::Connect, (2000..2900).map(|it| Rule::one(it, Verdict::Sure(it))));
        table.project();
        table.rules(Call::Connect, [Rule::one(3000, Verdict::Likely(CLOSED))]);
        table.checkout(b"/code/shop/inner", |it| {
            it.rules(Call::Connect, [Rule::one(3000, Verdict::Ask)]);
        });
        table.checkout(b"/code/shop", |it| {
            it.rules(Call::Connect, [Rule::one(3000, Verdict::Sure(11000))]);
        });
        table.checkout(b"/code/shop\nproject", |it| {
            it.rules(Call::Connect, [Rule::one(3000, Verdict::Sure(11200))]);
        });
        table.checkout(b"/code/shop b", |_| {});
        table.project();
        table.checkout(b"/code/blog", |_| {});
        table.finish()
    }

    fn search(call: Call, number: u16, directory: &str, program: &str) -> Found {
        let mut search = Search::new(call, number, directory.as_bytes(), program.as_bytes());
        table().split(|byte| *byte == b'\n').for_each(|line| search.read(line));
        search.found
    }

    fn verdict(number: u16, directory: &str) -> Option<Verdict> {
        search(Call::Connect, number, directory, "curl").checkout.map(|(_, verdict)| verdict)
    }

    #[test]
    fn the_innermost_checkout_decides_then_its_project_then_the_machine() {
        assert_eq!(verdict(3000, "/code/shop/src"), Some(Verdict::Sure(11000)));
        assert_eq!(verdict(3000, "/code/shop/inner"), Some(Verdict::Ask));
        assert_eq!(verdict(3000, "/code/shop b"), Some(Verdict::Likely(CLOSED)));
        assert_eq!(verdict(3000, "/code/blog"), Some(Verdict::Likely(3000)));
        assert_eq!(verdict(2899, "/code/shop"), Some(Verdict::Sure(2899)));
        assert_eq!(verdict(3000, "/code/shopping"), None);
    }

    #[test]
    fn a_number_with_no_rule_needs_a_question() {
        assert_eq!(search(Call::Bind, 3000, "/code/shop", "").checkout, Some((10, Verdict::Ask)));
    }

    #[test]
    fn a_program_is_exempt_by_its_name_and_only_for_the_listed_call() {
        assert!(search(Call::Connect, 1, "/", "Google Chrome H").is_exempt);
        assert!(!search(Call::Connect, 1, "/", "sshfs").is_exempt);
        assert!(!search(Call::Bind, 1, "/", "ssh").is_exempt);
    }

    #[test]
    fn every_line_fits_the_librarys_buffer() {
        assert!(table().split(|byte| *byte == b'\n').all(|it| it.len() <= LONGEST_ROOT + 20));
    }
}
