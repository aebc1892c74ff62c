//! Clients that insist on TLS.

use std::path::Path;

use berth_tests::databases::{PASSWORD, as_account, installed};
use berth_tests::{assert_contains, eventually};

use super::{NAMES, Shop, psql};

const CERTIFICATE: &str = "/run/postgresql/cluster/server.crt";

/// Its Postgres takes nothing but TLS by TCP. It is of version 17, whose `psql` can begin TLS
/// without asking.
fn shop_with_tls() -> Shop {
    let mut shop = Shop::with(installed("conda/bin"), "");
    let request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost \
        -keyout server.key -out server.crt";
    let cluster = Path::new(CERTIFICATE).parent().unwrap();
    as_account(&shop.machine.human(), "postgres", cluster).args(request).ok();
    let rules = "local all all peer\nhostssl all all all scram-sha-256\n";
    std::fs::write(cluster.join("pg_hba.conf"), rules).unwrap();
    shop.postgres.stop();
    shop.postgres.start(&shop.machine, "-c ssl=on");
    shop
}

fn query(shop: &Shop, checkout: &Path, options: &str, script: &str) -> berth_tests::Outcome {
    let human = shop.machine.human();
    let path = format!("{}:{}", shop.postgres.programs.display(), human.environment["PATH"]);
    let url = format!("postgres://shop:{PASSWORD}@localhost/shop?{options}");
    psql(&human, checkout, &url, script).env("PATH", path).run()
}

#[test]
#[ignore = "needs root, openssl and .ci/programs/data"]
fn a_client_that_requires_or_verifies_tls_reaches_its_copy() {
    let shop = shop_with_tls();
    let insert = "INSERT INTO items VALUES ('linked')";
    query(&shop, &shop.linked, "sslmode=require", insert).expect(0);
    let verifying = format!("sslmode=verify-full&sslrootcert={CERTIFICATE}");
    for options in [&verifying, "sslmode=require&sslnegotiation=direct", "sslmode=prefer"] {
        assert_eq!(query(&shop, &shop.linked, options, NAMES).expect(0).stdout, "linked main\n");
        assert_eq!(query(&shop, &shop.main, options, NAMES).expect(0).stdout, "main\n");
    }
    let long = query(&shop, &shop.linked, &verifying, "SELECT repeat('x', 5000000)");
    assert_eq!(long.expect(0).stdout.len(), 5_000_001);

    let others = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'shop'";
    eventually("the sessions to end with their clients", || shop.sql(&shop.linked, others) == "0");
}

#[test]
#[ignore = "needs root, openssl and .ci/programs/data"]
fn a_copy_has_a_certificate_of_its_own_where_the_originals_key_cannot_be_read() {
    let shop = shop_with_tls();
    std::fs::remove_file(Path::new(CERTIFICATE).with_extension("key")).unwrap();
    assert_eq!(query(&shop, &shop.linked, "sslmode=require", NAMES).expect(0).stdout, "main\n");
    assert_eq!(shop.copies().len(), 1);
    let verifying = format!("sslmode=verify-full&sslrootcert={CERTIFICATE}");
    assert_contains(query(&shop, &shop.linked, &verifying, NAMES).stderr, "verify failed");
}

#[test]
#[ignore = "needs root and .ci/programs/data"]
fn a_copy_declines_tls_where_the_original_does() {
    let shop = Shop::new();
    let refused = query(&shop, &shop.linked, "sslmode=require", NAMES);
    assert_contains(refused.stderr, "server does not support SSL");
}
