//! Telling a server's own port from one that it connects to, by the variable's name.

use berth_proto::Port;
use berth_proto::records::Variables;

use crate::pattern::regex;
use crate::repo::findings::{Notes, address, number};
use crate::repo::syntax::Fault;
use crate::repo::syntax::dotenv::{self, Assignment};

/// Words for the project's own servers.
const SERVERS: [&str; 20] = [
    "ADMIN", "API", "APP", "BACKEND", "BIND", "CLIENT", "DEBUG", "DEV", "FRONTEND", "GRPC", "HMR",
    "HTTP", "HTTPS", "LISTEN", "METRICS", "RUN", "SERVER", "UI", "VITE", "WEB",
];

/// The usual ports of mail, directories, databases, queues and collectors.
const SERVICE_PORTS: [u16; 27] = [
    21, 22, 25, 143, 389, 443, 465, 514, 587, 636, 993, 1433, 1521, 1883, 2525, 3306, 4317, 4318,
    5432, 5672, 6379, 8125, 9092, 9200, 11211, 26379, 27017,
];

/// Whether a name is about a service that the project connects to, or a container's inside.
fn is_elsewhere(name: &str) -> bool {
    regex!(
        r"(?x) (^|_) (
            \w*DB | \w*SQL\w* | DATABASE | DATASOURCE | POSTGR\w* | PG\w* | MONGO\w* | ORACLE
          | CLICKHOUSE | CASSANDRA | NEO4J | TYPEORM | POOLER | REDIS\w* | VALKEY | \w*CACHED?
          | \w*SMTP\w* | E?MAIL\w* | IMAP | POP3? | S?FTP | SSH | LDAP | \w*MQ | AMQP | MQTT | RABBIT
          | KAFKA | NATS | BROKER | QUEUE | ZOOKEEPER | ETCD | CONSUL | VAULT | TEMPORAL | KEYCLOAK
          | ELASTIC\w* | ES | OPENSEARCH | MEILI\w* | TYPESENSE | SOLR | QDRANT | CHROMA | MILVUS
          | MINIO | S3 | STORAGE | PUSHER | STATSD | DD | SYSLOG | LOGSTASH | PAPERTRAIL | JAEGER
          | OTEL | OTLP | OLLAMA | CLAMAV | PROXY | UPSTREAM | REMOTE | TARGET | CONNECT
          | DATADOG | FLUENT\w* | GRAYLOG | GELF | LOKI | ZIPKIN | SENTINEL | SPHINX | WEAVIATE | SOCKS\d?
          | WDS | INTERNAL | CONTAINER | PUBLIC | REACT_APP | VUE_APP | VITE_(API|BACKEND|REVERB|WS)
        ) \d* (_|$)"
    )
    .is_match(name)
}

fn is_local(host: &str) -> bool {
    regex!(r"^(\w+://)?(|\*|localhost|127\.0\.0\.1|0\.0\.0\.0|\[?::1?\]?)/?$").is_match(host)
}

/// What a name has before its `PORT`: `DB_` of `DB_PORT`, and `PG` of `PGPORT`.
fn port_prefix(name: &str) -> Option<&str> {
    name.strip_suffix("PORT").filter(|it| it.is_empty() || it.ends_with('_') || *it == "PG")
}

/// Whether a neighbour, such as `DB_HOST` for `DB_`, puts the service on another machine.
fn has_remote_host(prefix: &str, neighbours: &Variables) -> bool {
    let mut hosts = ["HOST", "HOSTNAME", "SERVER"].iter();
    hosts.any(|it| neighbours.get(&format!("{prefix}{it}")).is_some_and(|host| !is_local(host)))
}

/// The ports that a server listens on because `name` is `value`.
pub fn listening_ports(name: &str, value: &str, neighbours: &Variables) -> Vec<Port> {
    let name = name.to_ascii_uppercase();
    if let Some(setting) = name.strip_prefix("ASPNETCORE_") {
        let listens = matches!(setting, "URLS" | "HTTP_PORTS" | "HTTPS_PORTS");
        return value.split(';').filter(|_| listens).filter_map(address).collect();
    }
    let subject = name.trim_end_matches("_ADDRESS").trim_end_matches("_ADDR");
    let port = match port_prefix(&name) {
        Some("") => address(value),
        Some(prefix) => address(value).filter(|port| is_own_server(prefix, *port, neighbours)),
        None if name.starts_with("PORT_") => number(value),
        None if matches!(subject.rsplit('_').next(), Some("BIND" | "LISTEN")) => address(value),
        // An address without a host to dial can only be one to listen on.
        None if name.ends_with("ADDR") || name.ends_with("ADDRESS") => {
            address(value).filter(|_| regex!(r"^(|0\.0\.0\.0|\[::\]):").is_match(value))
        }
        None => None,
    };
    port.into_iter().filter(|_| !is_elsewhere(&name)).collect()
}

/// A name that berth does not know is a client's if a host or credentials come with it, or if
/// its port is a well-known service's.
fn is_own_server(prefix: &str, port: Port, neighbours: &Variables) -> bool {
    let has = |suffix: &&str| neighbours.contains_key(&format!("{prefix}{suffix}"));
    match prefix {
        "APP_" | "SERVER_" | "HTTP_" | "HTTPS_" | "LISTEN_" => true,
        _ if prefix.split('_').any(|word| SERVERS.contains(&word)) => {
            !has_remote_host(prefix, neighbours)
        }
        _ if SERVICE_PORTS.contains(&port.get()) => false,
        _ => !["HOST", "HOSTNAME", "USER", "USERNAME", "PASS", "PASSWORD", "DATABASE"]
            .iter()
            .any(has),
    }
}

/// Notes one variable of a group: as a listener, or else as a setting for a client.
pub fn note(assignment: &Assignment, neighbours: &Variables, service: &str, notes: &mut Notes<'_>) {
    let Assignment { name, written, line, .. } = assignment;
    let ports = listening_ports(name, &assignment.value(neighbours), neighbours);
    ports.iter().for_each(|port| notes.listens(*port, *line, service));
    let is_local_port = || port_prefix(name).is_some_and(|it| !has_remote_host(it, neighbours));
    if ports.is_empty() && (number(written).is_none() || is_local_port()) {
        notes.setting(Some(name), written, *line);
    }
}

/// Notes variables that are set together, and returns them with their values.
pub fn note_all(assignments: &[Assignment], notes: &mut Notes<'_>) -> Variables {
    let mut variables = Variables::new();
    dotenv::apply(assignments, &mut variables);
    for assignment in assignments {
        note(assignment, &variables, &assignment.name, notes);
    }
    variables
}

pub fn dotenv(text: &str, notes: &mut Notes<'_>) -> Result<(), Fault> {
    note_all(&dotenv::parse(text)?, notes);
    Ok(())
}
