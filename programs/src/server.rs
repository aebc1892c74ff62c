//! How a server is told its port.

use crate::Names;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Server {
    /// The standard role that it usually plays.
    pub role: &'static str,
    pub default_port: Option<u16>,
    /// The host that it binds unless told otherwise. It fills `{host}`, so a move exposes nothing.
    pub default_host: &'static str,
    pub argument: Option<Argument>,
    /// A second flag that may name the port, together with a host.
    pub host_argument: Option<Argument>,
    /// The flag that makes it fail on a busy port instead of trying the next.
    pub strict: Option<&'static str>,
    /// Of two port flags, it obeys the second.
    pub last_flag_wins: bool,
    /// It reads no option after its first operand, so a flag cannot be added at the end.
    pub options_first: bool,
    /// It cannot be started without a port, so a port that was typed is no choice to respect.
    pub needs_port: bool,
    /// The variable of its own that moves it.
    pub variable: Option<Variable>,
    /// It obeys `PORT` before its config, and needs a flag only to overrule a script.
    pub reads_port: bool,
    /// `PORT` alone takes it from loopback to every interface.
    pub is_exposed_by_port: bool,
    pub configs: &'static [Config],
}

/// A flag or an operand that names a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Argument {
    /// The flag's spellings, of which berth writes the first. There are none for an operand.
    /// One that ends in `=` makes one word with its value.
    pub flags: Names,
    /// Its value, with `{port}` and perhaps `{host}`.
    pub form: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variable {
    pub name: &'static str,
    /// Its value, with `{port}` and perhaps `{host}`.
    pub form: &'static str,
}

/// Where a tool's config names a port. The file's extension tells its syntax.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    /// Paths from the tool's directory, each with at most one `*` in its file name.
    pub files: Names,
    /// Dotted paths, in which `*` is any key. In a file of lines, the word that starts the line.
    pub keys: Names,
}

/// A port that a tool listens on besides its main one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Second {
    /// What it is for, such as `inspector`.
    pub name: &'static str,
    pub default_port: u16,
    /// The standard role that it plays, if it is a server of the app itself.
    pub role: Option<&'static str>,
    /// The options that open it, each of which may name a port. With none, it is always open.
    pub opened_by: Names,
    pub flag: Option<&'static str>,
    pub variable: Option<Variable>,
    pub configs: &'static [Config],
}

/// A port that a command names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Given<'a> {
    /// The index of the argument that ends with the value.
    pub index: usize,
    /// A number, an address, or something for a shell to fill in.
    pub value: &'a str,
}

impl Argument {
    /// Returns the words that name `port` on `host`.
    pub fn words(&self, host: &str, port: &str) -> Vec<String> {
        let value = fill(self.form, host, port);
        match self.flags.first() {
            Some(flag) if flag.ends_with('=') => vec![format!("{flag}{value}")],
            flag => flag.map(Into::into).into_iter().chain([value]).collect(),
        }
    }
}

impl Variable {
    /// Whether it holds a list of options, so that the user's own must be kept beside ours.
    pub fn holds_options(&self) -> bool {
        self.form.starts_with('-')
    }
}

impl Config {
    /// Whether `path` ends with one of its files.
    pub fn is_for(&self, path: &str) -> bool {
        self.files.iter().any(|pattern| {
            let mut parts = path.rsplit('/');
            pattern.rsplit('/').all(|wanted| parts.next().is_some_and(|it| matches(wanted, it)))
        })
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

impl<'a> Given<'a> {
    /// Finds the last of `flags` that names a port: `--port 1`, `--port=1` or `-p1`.
    pub fn by_flag<W: AsRef<str>>(words: &'a [W], flags: Names) -> Option<Self> {
        let at = |index: usize, flag: &str| {
            let rest = words[index].as_ref().strip_prefix(flag)?;
            let given = match rest.strip_prefix('=') {
                Some(value) => Self { index, value },
                None if rest.is_empty() => {
                    Self { index: index + 1, value: words.get(index + 1)?.as_ref() }
                }
                None if flag.len() == 2 => Self { index, value: rest },
                None => return None,
            };
            may_be_port(given.value).then_some(given)
        };
        (0..words.len()).rev().find_map(|index| flags.iter().find_map(|flag| at(index, flag)))
    }
}

pub(crate) fn may_be_port(value: &str) -> bool {
    port_in(value).is_some() || value.contains(['$', '`'])
}

/// Fills in a form's `{host}` and `{port}`.
pub fn fill(form: &str, host: &str, port: &str) -> String {
    form.replace("{port}", port).replace("{host}", host)
}

/// Returns the port of `3000`, `:3000`, `tcp://[::]:3000/` or, as pg_ctl takes it, `-p 3000`.
pub fn port_in(value: &str) -> Option<u16> {
    let digits = value.trim_end_matches('/').rsplit(':').next()?;
    let digits = digits.strip_prefix("-p ").unwrap_or(digits);
    digits.parse().ok().filter(|port| *port > 0 && !digits.starts_with('+'))
}

/// Returns the host of an address such as `0.0.0.0:3000` or `tcp://[::1]:$PORT`. That of `:3000`
/// is empty.
pub fn host_in(value: &str) -> Option<&str> {
    let address = value.split_once("://").map_or(value, |(_, address)| address);
    let before_variable = address.find(":$").map(|end| &address[..end]);
    let host = before_variable.or_else(|| Some(address.rsplit_once(':')?.0))?;
    (!host.contains(['$', '`'])).then_some(host)
}
