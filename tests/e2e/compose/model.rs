//! berth reads a project as the real Compose does.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use berth_tests::engine::provide_compose;
use berth_tests::{Machine, assert_contains};

use super::{DATABASE, shop, take_published};

#[test]
#[ignore = "needs docker-compose"]
fn under_any_flags_the_main_checkout_keeps_its_name_and_each_port_moves() {
    let machine = Machine::new();
    provide_compose(&machine);
    let human = machine.human();
    let service = |ports: &str| format!("services: {{db: {{image: a, ports: [{ports}]}}}}");
    let main = shop(
        &machine,
        &[
            ("compose.yaml", &service("'${FIRST:-5432}:5432', '${SECOND:-5432}:5432/udp'")),
            (".env", "COMPOSE_PROJECT_NAME=dotenv\nSECOND=5433"),
            ("d/compose.yaml", &service("'${SECOND:-5432}:5432', '5432:5432/udp'")),
            ("empty/keep", ""),
            ("c.yaml", &format!("name: My.App\n{}", service("'81:80'"))),
            ("includes.yaml", "include: [d/metrics.yaml]"),
            ("d/metrics.yaml", &service("'9187:9187'")),
            ("extends.yaml", "services: {db: {extends: {file: d/metrics.yaml, service: db}}}"),
            ("both.yaml", &service("'0.0.0.0:25:25', '[::1]:25:25', {target: 1, published: 443}")),
        ],
    );
    symlink(&main, machine.home.join("link")).unwrap();
    for (prelude, flags) in [
        ("", ""),
        ("", "-f d/compose.yaml"),
        ("", "-f d/compose.yaml --project-directory ."),
        ("", "-f compose.yaml --project-directory empty"),
        ("", "--project-directory d"),
        ("", "--project-directory=empty"),
        ("", "--env-file empty/keep -fc.yaml"),
        ("", "-f compose.yaml -f includes.yaml"),
        ("", "-f extends.yaml"),
        ("", "-f both.yaml"),
        ("cd empty;", ""),
        ("COMPOSE_FILE=d/compose.yaml", ""),
        ("COMPOSE_DISABLE_ENV_FILE=1", ""),
        ("cd ../link; COMPOSE_DISABLE_ENV_FILE=true", ""),
    ] {
        let [mut plain, mut moved] = ["", "berth run --"].map(|run| {
            let script = format!("{prelude} {run} docker compose {flags} config --format json");
            human.sh(&main, &script).run().expect(0).json()
        });
        let [old, new] = [&mut plain, &mut moved].map(|it| BTreeSet::from_iter(take_published(it)));
        assert_eq!(moved, plain, "{prelude} {flags}");
        assert_eq!(new.len(), old.len(), "{prelude} {flags}");
        let block = machine.port(1, 0, 0)..machine.port(1, 1, 0);
        assert!(new.iter().all(|it| block.contains(&it.parse().unwrap())), "{flags}: {new:?}");
    }
}

#[test]
fn podman_compose_is_told_of_ports_that_come_through_extends() {
    let machine = Machine::new();
    let compose = "services:\n  db:\n    extends: {file: base.yaml, service: postgres}";
    let main = shop(&machine, &[("compose.yaml", compose), ("base.yaml", DATABASE)]);
    let warnings = |program: &str| {
        machine.install(program, "true");
        machine.human().berth(&main, &format!("run -- {program} up")).run().expect(0).stderr
    };
    assert_contains(warnings("podman-compose"), "compose.yaml:3: db gets ports through `extends`");
    assert_eq!(warnings("docker-compose"), "");
}
