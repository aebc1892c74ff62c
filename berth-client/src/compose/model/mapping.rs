//! One entry of a service's `ports`.

use std::fmt;
use std::ops::RangeInclusive;

use crate::pattern::regex;

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    /// The host address, without brackets.
    pub address: Option<String>,
    pub host: Host,
    pub container: RangeInclusive<u16>,
    pub protocol: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    /// The engine picks a free port.
    Any,
    /// This variable was meant to name the port, and is not set.
    Unset(String),
    Fixed(RangeInclusive<u16>),
}

impl Host {
    /// Parses `3000`, `3000-3005`, or an empty text, which leaves the port to the engine.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim() {
            "" | "0" => Some(Self::Any),
            ports => parse_range(ports).map(Self::Fixed),
        }
    }

    pub fn fixed(&self) -> Option<RangeInclusive<u16>> {
        match self {
            Self::Fixed(ports) => Some(ports.clone()),
            _ => None,
        }
    }
}

impl Mapping {
    /// Parses `[[ADDRESS:]HOST:]CONTAINER[/PROTOCOL]`, in which variables are already expanded.
    pub fn parse(text: &str) -> Option<Self> {
        let (ports, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        // The text is split from the right, because an IPv6 address need not be in brackets.
        let mut parts = ports.rsplitn(3, ':');
        let container = parse_range(parts.next()?)?;
        let host = Host::parse(parts.next().unwrap_or_default())?;
        Self::new(parts.next().unwrap_or_default(), host, container, protocol)
    }

    pub fn new(
        address: &str,
        host: Host,
        container: RangeInclusive<u16>,
        protocol: &str,
    ) -> Option<Self> {
        let address = address.trim().trim_matches(['[', ']']);
        let protocol = protocol.trim().to_ascii_lowercase();
        let lines_up =
            container.len() == 1 || host.fixed().is_none_or(|it| it.len() == container.len());
        (lines_up && regex!("^(tcp|udp|sctp)$").is_match(&protocol)).then(|| Self {
            address: Some(address.to_owned()).filter(|it| !it.is_empty()),
            host,
            container,
            protocol,
        })
    }

    /// Writes this mapping in the short syntax, with `container` as the container's side.
    pub fn written_with(&self, container: &str) -> String {
        let host = self.host.fixed().map(|ports| write_range(&ports));
        let outside = match (&self.address, host) {
            (Some(ip), host) if ip.contains(':') => format!("[{ip}]:{}:", host.unwrap_or_default()),
            (Some(ip), host) => format!("{ip}:{}:", host.unwrap_or_default()),
            (None, Some(host)) => format!("{host}:"),
            (None, None) => String::new(),
        };
        format!("{outside}{container}/{}", self.protocol)
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written_with(&write_range(&self.container)))
    }
}

pub fn parse_range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (0 < first && first <= last).then_some(first..=last)
}

pub fn write_range(ports: &RangeInclusive<u16>) -> String {
    match ports.len() {
        1 => ports.start().to_string(),
        _ => format!("{}-{}", ports.start(), ports.end()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn every_short_form_is_read() {
        for (text, read) in [
            ("80", "80/tcp"),
            ("0:80", "80/tcp"),
            (" 8080:80/UDP ", "8080:80/udp"),
            ("127.0.0.1::80", "127.0.0.1::80/tcp"),
            ("::1:8080:80", "[::1]:8080:80/tcp"),
            ("[::]:1-2:3-4", "[::]:1-2:3-4/tcp"),
            (":8000-8002:80", "8000-8002:80/tcp"),
        ] {
            assert_eq!(Mapping::parse(text).unwrap().to_string(), read);
        }
        for text in ["", ":", "70000:80", "a:80", "2-1:80", "1-2:1-3", "80:80/http", "80:0"] {
            assert_eq!(Mapping::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_mapping_survives_being_written(
            ip: Option<std::net::IpAddr>,
            host in prop::option::of(1u16..60000),
            container in 1u16..60000,
            more in 0u16..3,
            protocol in "tcp|udp",
        ) {
            let host = host.map_or(Host::Any, |first| Host::Fixed(first..=first + more));
            let (address, container) = (ip.map(|ip| ip.to_string()), container..=container + more);
            let mapping = Mapping { address, host, container, protocol };
            prop_assert_eq!(Mapping::parse(&mapping.to_string()), Some(mapping));
        }
    }
}
