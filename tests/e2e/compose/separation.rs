//! What two stacks would share besides their ports: it is kept apart, or it is named.

use berth_tests::engine::provide_compose;
use berth_tests::{Machine, assert_contains};
use serde_json::json;

use super::{config, overriding, shop};

const SEPARABLE: &str = "services:
  app: {build: ., image: 'app:dev', networks: [back, proxy], container_name: app}
  worker: {image: 'app:dev'}
  db: {image: postgres, container_name: pg, volumes: ['data:/data']}
volumes: {data: {name: shop-data}}
networks: {back: {name: shop-back}, proxy: {external: true}}";

#[test]
#[ignore = "needs docker-compose"]
fn a_worktree_gets_names_of_its_own_and_the_main_checkout_keeps_its() {
    let machine = Machine::new();
    provide_compose(&machine);
    let (human, main) = (machine.human(), shop(&machine, &[("compose.yaml", SEPARABLE)]));
    let through_berth = |checkout| config(&human, checkout, "eval \"$(berth env)\"");
    assert_eq!(through_berth(&main), config(&human, &main, "true"));

    let linked = machine.worktree(&main, "linked");
    let apart = through_berth(&linked);
    let name = apart["name"].as_str().unwrap();
    for (pointer, expected) in [
        ("/services/app/image", json!(format!("{name}-app:dev"))),
        ("/services/worker/image", json!(format!("{name}-app:dev"))),
        ("/services/db/image", json!("postgres")),
        ("/services/db/container_name", json!(format!("{name}-pg"))),
        ("/services/db/networks", json!({"default": {"aliases": ["pg"]}})),
        ("/services/app/networks", json!({"back": {"aliases": ["app"]}, "proxy": null})),
        ("/volumes/data/name", json!(format!("{name}_shop-data"))),
        ("/networks/back/name", json!(format!("{name}_shop-back"))),
        ("/networks/proxy/name", json!("proxy")),
    ] {
        assert_eq!(apart.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn each_thing_that_stays_shared_is_named_with_its_line() {
    let machine = Machine::new();
    let compose = "services:
  api: {build: {context: ., tags: [api]}, image: example.invalid/shop/api}
  vpn: {container_name: vpn}
  tunnel: {network_mode: 'container:vpn'}
  db: {volumes: ['~/pg:/data', {type: bind, source: ../cache, target: /cache}]}
  web: {labels: ['traefik.http.routers.web.rule=Host(`shop.localhost`)']}
  fine:
    image: '${COMPOSE_PROJECT_NAME}-fine'
    build: .
    volumes: ['.:/app', '/app/tmp', '/srv:/srv:ro', '/var/run/docker.sock:/docker.sock', 'a:/a']
volumes:
  uploads: {external: true}
  own: {name: '${COMPOSE_PROJECT_NAME}-own'}
networks:
  fixed: {ipam: {config: [{subnet: 172.28.0.0/16}]}}
  lent: {name: lent}";
    let borrower = "services: {}\nnetworks: {lent: {external: true}}";
    let main = shop(&machine, &[("compose.yaml", compose), ("jobs/compose.yaml", borrower)]);
    let linked = machine.worktree(&main, "linked");
    let warnings = overriding(&machine.human(), &linked).run().expect(0).stderr;
    let expected = [
        ":2: api is built as the image `example.invalid/shop/api` in every checkout",
        ":2: api is tagged `api`",
        ":3: vpn has the fixed container_name `vpn`, which another service refers to",
        ":4: tunnel uses the container `vpn`",
        ":5: db may write to ~/pg",
        ":5: db may write to ../cache",
        ":6: web has the Traefik rule Host(`shop.localhost`)",
        ":12: the volume `uploads` is external",
        ":15: the network `fixed` is on 172.28.0.0/16",
        ":16: the network `lent` has a fixed name that another Compose project refers to",
    ];
    expected.iter().for_each(|it| assert_contains(&warnings, format!("compose.yaml{it}")));
    assert_eq!(warnings.matches("warning:").count(), expected.len(), "{warnings}");
}
