//! Databases, caches, mail catchers and emulator suites.

use crate::Runtime::{Native, Node};
use crate::Tool;
use crate::row::{config, second, server};

const SUPABASE: &str = "supabase/config.toml";

#[rustfmt::skip]
pub const ROWS: &[Tool] = &[
    server("postgres", Native, "db", 5432).valued("-D -k").flag("-p").last_flag_wins()
        .configured(&[config("postgresql.conf", "port")]).titled("postgres:")
        .complains(&["already running on port"]).read(),
    server("pg_ctl", Native, "db", 5432).only(&["start", "restart"]).valued("-D --pgdata -l --log")
        .address("-o", "-p {port}").last_flag_wins().read(),
    server("mysqld mariadbd", Native, "db", 3306).flag("--port -P"),
    server("mongod", Native, "db", 27017).flag("--port"),
    server("redis-server valkey-server", Native, "cache", 6379).flag("--port").last_flag_wins()
        .configured(&[config("redis*.conf valkey*.conf", "port tls-port")]).titled("redis-server").run(),
    server("memcached", Native, "cache", 11211).flag("--port -p").last_flag_wins().run(),
    server("mailpit", Native, "mail-ui", 8025).only(&[""]).address("--listen -l", "{host}:{port}")
        .seconds(&[second("SMTP server", 1025)]),
    server("minio", Native, "api", 9000).only(&["server"]).address("--address", "{host}:{port}"),

    server("azurite", Node, "db", 10000).flag("--blobPort")
        .seconds(&[second("queue service", 10001).flag("--queuePort"),
            second("table service", 10002).flag("--tablePort")]).read(),
    server("firebase", Node, "web", 5000).only(&["serve"]).flag("--port -p").read(),
    // Which emulators start, and so which ports are taken, depends on the config alone.
    server("firebase", Native, "api", 0).only(&["emulators:start", "emulators:exec"])
        .configured(&[config("firebase.json", "emulators.*.port")]).complains(&["port taken", "is not open on"]).read(),
    server("supabase", Native, "api", 54321).only(&["start"])
        .configured(&[config(SUPABASE, "api.port db.port studio.port")]),
];
