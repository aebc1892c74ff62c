//! What both programs know of roles: the standard ones, and what custom says of them.

use std::collections::BTreeMap;
use std::path::Path;

use crate::Name;

/// In the order of their default offsets.
pub const STANDARD: [&str; 10] =
    ["web", "api", "db", "cache", "smtp", "mail-ui", "docs", "worker", "otlp-grpc", "otlp-http"];

/// Words for servers that a browser cannot talk to.
const NOT_HTTP: &str = "amqp cache database db debug grpc kafka ldap mariadb memcached mongo \
    mongodb mqtt mssql mysql nats pg pgbouncer postgres postgresql redis smtp ssh valkey worker \
    zookeeper";
/// Words for the web page of such a server.
const CONSOLES: &str = "admin commander console dashboard express http insight studio ui web";

/// The role of the service that usually listens on `port`.
pub fn by_customary_port(port: u16) -> Option<&'static str> {
    Some(match port {
        1433 | 1521 | 3306 | 5432 | 26257 | 27017 => "db",
        6379 | 11211 => "cache",
        25 | 1025 => "smtp",
        8025 => "mail-ui",
        4317 => "otlp-grpc",
        4318 => "otlp-http",
        _ => return None,
    })
}

/// The role of the innermost of a project's `apps` around a directory of its checkout.
pub fn by_directory<'a>(apps: &'a BTreeMap<String, Name>, relative: &Path) -> Option<&'a Name> {
    let mut directories = relative.ancestors().filter_map(Path::to_str);
    directories.find_map(|it| apps.get(if it.is_empty() { "." } else { it }))
}

/// Whether a browser can be pointed at this role, as far as its name tells.
pub fn speaks_http(role: &Name) -> bool {
    let name = role.as_str().to_ascii_lowercase();
    let has_one_of = |words: &str| {
        name.split(|c: char| !c.is_ascii_alphabetic())
            .any(|part| words.split(' ').any(|word| word == part))
    };
    !has_one_of(NOT_HTTP) || has_one_of(CONSOLES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_gets_no_url_but_its_console_does() {
        let speaks = |name: &str| speaks_http(&name.parse().unwrap());
        let standard: Vec<_> = STANDARD.into_iter().filter(|role| speaks(role)).collect();
        assert_eq!(standard, ["web", "api", "mail-ui", "docs", "otlp-http"]);
        for name in ["postgres", "db-test", "Redis_2", "pg16", "kafka-9092"] {
            assert!(!speaks(name), "{name}");
        }
        for name in ["admin", "search", "kafka-ui", "mongo-express", "pgadmin", "feedback"] {
            assert!(speaks(name), "{name}");
        }
    }
}
