//! Values that are checked once, where they enter.

use std::borrow::{Borrow, Cow};
use std::ffi::OsString;
use std::fmt;
use std::num::NonZeroU16;
use std::ops::Deref;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::limits::{NAME_CHARS, NOTE_CHARS};
use crate::text::excerpt;

/// A TCP port, 1 to 65535.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Port(NonZeroU16);

impl Port {
    pub const fn new(number: u16) -> Option<Self> {
        match NonZeroU16::new(number) {
            Some(number) => Some(Self(number)),
            None => None,
        }
    }

    pub const fn get(self) -> u16 {
        self.0.get()
    }

    /// Where a browser on this machine finds an HTTP server on this port.
    pub fn url(self) -> String {
        format!("http://localhost:{self}")
    }
}

impl TryFrom<i64> for Port {
    type Error = Error;

    fn try_from(number: i64) -> Result<Self, Error> {
        u16::try_from(number).ok().and_then(Self::new).ok_or_else(|| {
            Error::invalid(format!("{number} is not a port: ports run from 1 to 65535"))
        })
    }
}

/// Accepts `3000`, `:3000`, `localhost:3000`, `[::1]:3000` and URLs.
impl FromStr for Port {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let text = typed.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        let host = authority.rsplit('@').next().unwrap_or(authority);
        let after_ipv6 = host.rsplit(']').next().unwrap_or(host);
        let digits = match (after_ipv6.split_once(':'), scheme.to_ascii_lowercase().as_str()) {
            (Some((_, digits)), _) => digits,
            (None, "http" | "ws") => "80",
            (None, "https" | "wss") => "443",
            (None, _) => after_ipv6,
        };
        match digits.parse::<i64>() {
            Ok(number) => Self::try_from(number),
            Err(_) => Err(Error::invalid(format!(
                "`{}` is not a port: type a number from 1 to 65535, HOST:PORT or a URL",
                excerpt(typed)
            ))),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl JsonSchema for Port {
    fn schema_name() -> Cow<'static, str> {
        "Port".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": 1, "maximum": 65535 })
    }
}

/// The name of a project, role, stack or service: up to 64 of `[A-Za-z0-9._-]`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    fn allows(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
    }

    /// The role that `PORT` stands for.
    pub fn web() -> Self {
        Self("web".into())
    }

    /// The nearest valid name to free text such as a directory's name.
    pub fn nearest(text: &str, fallback: &str) -> Self {
        let words: Vec<&str> = text.split(|c| !Self::allows(c)).filter(|w| !w.is_empty()).collect();
        let joined = words.join("-");
        match joined.trim_matches(['.', '-']) {
            "" => Self::nearest(fallback, "unnamed"),
            name => Self(name.chars().take(NAME_CHARS).collect()),
        }
    }

    /// `name-suffix`, cut to fit.
    #[must_use]
    pub fn numbered(&self, suffix: usize) -> Self {
        let suffix = format!("-{suffix}");
        let stem: String = self.0.chars().take(NAME_CHARS - suffix.len()).collect();
        Self(stem + &suffix)
    }

    /// `mail-ui` as it appears in a variable's name: `MAIL_UI`.
    pub fn shouted(&self) -> String {
        self.0.to_ascii_uppercase().replace(['-', '.'], "_")
    }

    /// The variable that carries this role's port.
    pub fn port_variable(&self) -> String {
        match self.as_str() {
            "web" => "PORT".into(),
            // A shell variable cannot start with a digit.
            name if name.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("_{}_PORT", self.shouted())
            }
            _ => format!("{}_PORT", self.shouted()),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        if (1..=NAME_CHARS).contains(&text.len()) && text.chars().all(Self::allows) {
            return Ok(Self(text));
        }
        Err(Error::invalid(format!(
            "`{}` is not a valid name: use 1 to {NAME_CHARS} characters of A-Z, a-z, 0-9, `.`, `_` and `-`",
            excerpt(&text)
        )))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Free text of up to 1,000 characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Note(String);

impl Note {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Note {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        match text.chars().count() {
            ..=NOTE_CHARS => Ok(Self(text)),
            length => Err(Error::invalid(format!(
                "the note has {length} characters; the limit is {NOTE_CHARS}"
            ))),
        }
    }
}

impl FromStr for Note {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

/// A path that survives JSON: a string, or an array of bytes when it is not UTF-8.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "PathForm", into = "PathForm")]
pub struct RawPath(pub PathBuf);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a path must be a string")]
enum PathForm {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<PathForm> for RawPath {
    fn from(form: PathForm) -> Self {
        match form {
            PathForm::Text(text) => Self(text.into()),
            PathForm::Bytes(bytes) => Self(OsString::from_vec(bytes).into()),
        }
    }
}

impl From<RawPath> for PathForm {
    fn from(path: RawPath) -> Self {
        match path.0.into_os_string().into_string() {
            Ok(text) => Self::Text(text),
            Err(raw) => Self::Bytes(raw.into_vec()),
        }
    }
}

impl From<&Path> for RawPath {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl Deref for RawPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ports_are_read_as_people_type_them() {
        for typed in [
            "3000",
            " 3000\n",
            ":3000",
            "localhost:3000",
            "[::1]:3000",
            "http://localhost:3000/a:1?b=:2",
            "postgres://user:secret@127.0.0.1:3000/shop",
        ] {
            assert_eq!(typed.parse::<Port>().unwrap().get(), 3000, "{typed}");
        }
        assert_eq!("https://shop.localhost/".parse::<Port>().unwrap().get(), 443);
        for typed in ["", "0", "70000", "abc", "-1", "localhost", "[::1]", "::1", "30 00"] {
            assert!(typed.parse::<Port>().is_err(), "{typed}");
        }
    }

    #[test]
    fn roles_become_legal_variables() {
        let variable = |name: &str| name.parse::<Name>().unwrap().port_variable();
        assert_eq!(variable("web"), "PORT");
        assert_eq!(variable("mail-ui"), "MAIL_UI_PORT");
        assert_eq!(variable("3d.view"), "_3D_VIEW_PORT");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_port_survives_any_notation(number in 1u16.., host in "[a-z]{0,8}", junk in ".*") {
            let port = Port::new(number);
            prop_assert_eq!(format!("{host}:{number}").parse().ok(), port);
            prop_assert_eq!(format!("http://{host}:{number}/{junk}").parse().ok(), port);
        }

        #[test]
        fn the_nearest_name_is_valid(text in ".*", suffix in 0usize..1000) {
            let name = Name::nearest(&text, "project").numbered(suffix);
            prop_assert_eq!(name.as_str().parse(), Ok(name.clone()));
        }

        #[test]
        fn any_path_survives_json(bytes: Vec<u8>) {
            let path = RawPath(OsString::from_vec(bytes).into());
            let json = serde_json::to_string(&path).unwrap();
            prop_assert_eq!(serde_json::from_str::<RawPath>(&json).unwrap(), path);
        }
    }
}
