//! Callers that are not this user's programs: other machines, containers and other users.

use berth_tests::engine::{Docker, private_machine};
use berth_tests::{assert_contains, eventually, write};

use super::*;
use crate::isolation::crossing::start_together;

/// This machine's address on the network that it shares with a phone.
const LAN: &str = "192.0.2.1";

/// Another machine: a network namespace that ends with the process which this returns.
fn phone(machine: &Machine) -> Child {
    let human = machine.human();
    let phone = human
        .command(&machine.home, "unshare")
        .args("--net sh -c 'echo up; exec sleep 600'")
        .spawn();
    phone.wait_for_output("up");
    let pid = phone.pid;
    let wire = format!(
        "ip link add lan type veth peer name wifi netns {pid} && ip addr add {LAN}/24 dev lan && \
         ip link set lan up && nsenter -t {pid} -n sh -c 'ip addr add 192.0.2.2/24 dev wifi && ip link set wifi up'"
    );
    human.sh(&machine.home, &wire).ok();
    phone
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn another_machine_reaches_only_what_is_exposed_and_never_looks_local() {
    let machine = machine();
    let (human, phone) = (servers::human(&machine), phone(&machine));
    let [main, linked] = repository(&machine, &[]);
    let from_phone = |line: &str| {
        let asked = human
            .command(&machine.home, "nsenter")
            .args(&format!("-t {} -n {line}", phone.pid))
            .run();
        asked.stdout + &asked.stderr
    };
    let start = |checkout: &Path, line: &str, number: u16| {
        let server = human.berth(checkout, &format!("run --no-claim -- {line}")).spawn();
        human.berth(checkout, &format!("wait {number}")).ok();
        server
    };
    let page = format!("curl --silent --show-error {LAN}:3000");

    let _private = start(&main, "berth-puppet web serve 3000", 3000);
    assert_contains(from_phone(&page), "curl: (7)");
    // The worktree opens the number to the network, but main is in focus and did not.
    let exposed = start(&linked, "berth-puppet web serve 3000 --address 0.0.0.0", 3000);
    // The reset may come before curl has seen its connection open, so its code varies.
    assert_contains(from_phone(&page), "curl: (");
    as_person(&human, &linked, "focus").ok();
    assert_contains(from_phone(&page), mark(&linked));
    exposed.stop();
    eventually("loopback alone", || from_phone(&page).contains("curl: (7)"));

    let _redis = start(&main, "redis-server --port 6379 --save ''", 6379);
    assert_contains(from_phone(&format!("redis-cli -h {LAN} ping")), "DENIED");
    assert_eq!(human.command(&main, "redis-cli").arg("ping").ok(), "PONG\n");
}

#[test]
#[ignore = "needs root and .ci/programs/containers"]
fn a_checkouts_containers_reach_that_checkout() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let compose = "services:\n  probe:\n    image: bb\n    command: wget -qO- http://host.docker.internal:3000/\n    \
        extra_hosts: ['host.docker.internal:host-gateway']\n";
    let (human, checkouts) =
        (machine.human(), repository::<2>(&machine, &[("compose.yaml", compose)]));
    let _servers = checkouts.each_ref().map(|checkout| {
        let server =
            human.berth(checkout, "run -- berth-puppet web serve 3000 --address 0.0.0.0").spawn();
        human.berth(checkout, "wait 3000").ok();
        server
    });
    for checkout in checkouts.iter().rev() {
        let said = human.berth(checkout, "run -- docker compose up --no-log-prefix").ok();
        assert_contains(said, format!("{}\n", mark(checkout)));
    }
}

#[test]
#[ignore = "needs root and .ci/programs/containers"]
fn an_address_on_a_container_network_that_cannot_be_placed_never_follows_the_focus() {
    let machine = private_machine();
    let _docker = Docker::on(&machine);
    let (human, [main, _linked], phone) =
        (machine.human(), repository(&machine, &[]), phone(&machine));
    let _server =
        human.berth(&main, "run -- berth-puppet web serve 3000 --address 0.0.0.0").spawn();
    human.berth(&main, "wait 3000").ok();
    // To berth, this is a container that its engine has yet to list.
    let pid = phone.pid;
    let join = format!(
        "docker network create --subnet 198.51.100.0/24 -o com.docker.network.bridge.name=stack stack && \
         ip link add plug type veth peer name eth0 netns {pid} && ip link set plug master stack up && \
         nsenter -t {pid} -n sh -c 'ip addr add 198.51.100.9/24 dev eth0 && ip link set eth0 up'"
    );
    human.sh(&machine.home, &join).ok();
    let ask = |host: &str| {
        let curl = format!("-t {pid} -n curl --silent --show-error {host}:3000");
        human.command(&machine.home, "nsenter").args(&curl).run()
    };
    assert_contains(ask("198.51.100.1").stderr, "reset");
    assert_contains(ask(LAN).stdout, mark(&main));

    let elsewhere = "run --rm --network stack bb wget -qO- 198.51.100.1:3000";
    assert_contains(human.command(&machine.home, "docker").args(elsewhere).ok(), mark(&main));
}

#[test]
#[ignore = "needs root, to act as two users"]
fn two_users_both_work_and_neither_is_routed_to_the_others_server() {
    let machine = machine();
    let root = machine.human();
    // The programs are copied, because the directory that they were built in may be root's alone.
    let programs = berth_tests::bin_dir().display();
    let prepare = format!(
        "chmod 755 .. . && mkdir bin && cp {programs}/berth {programs}/berthd {programs}/berth-puppet bin && \
         for uid in 1001 1002; do mkdir $uid && chown $uid $uid; done"
    );
    root.sh(&machine.home, &prepare).ok();
    let as_user = |uid: u32, script: &str| {
        let home = machine.home.join(uid.to_string());
        let line = format!("--reuid {uid} --regid {uid} --clear-groups sh -c");
        let path = format!("{}/bin:/usr/bin:/bin", machine.home.display());
        root.command(&home, "setpriv")
            .args(&line)
            .arg(script)
            .env("HOME", home.display())
            .env("PATH", path)
    };
    let users = [1001, 1002];
    for uid in users {
        let create = "git init -q shop && cd shop && echo 'server.listen(3000)' > server.js && git add . && \
            git -c user.name=t -c user.email=t@example.invalid commit -qm x && git worktree add -q ../linked && \
            berth project add && cd ../linked && berth env";
        as_user(uid, create).ok();
    }
    let serve = |uid, checkout: &str| {
        let server = as_user(
            uid,
            &format!("cd {checkout} && exec berth run -- berth-puppet web serve 3000"),
        )
        .spawn();
        server.wait_for_output("listening");
        as_user(uid, &format!("cd {checkout} && berth wait 3000")).ok();
        server
    };
    let _servers = [serve(1001, "shop"), serve(1002, "shop"), serve(1002, "linked")];
    let ask = |uid, checkout: &str, wrapper: &str| {
        as_user(uid, &format!("cd {checkout} && {wrapper} berth-puppet web burst 1 3000")).ok()
    };
    for uid in users {
        assert_contains(ask(uid, "shop", "berth run --"), format!("/{uid}/shop"));
    }
    // The second user's worktree has the port that the first one's would have.
    for wrapper in ["berth run --", ""] {
        assert_eq!(ask(1001, "linked", wrapper), "opened\n1 reset\n");
    }
    for uid in users {
        as_user(uid, "berth daemon stop").ok();
    }
}

#[test]
#[ignore = "needs root, for a network with berth's default pools"]
fn a_new_repositorys_servers_that_start_together_are_all_moved() {
    private_network();
    let machine = Machine::without_policy();
    let main = machine.repo("shop");
    write(main.join("server.js"), "server.listen(3000)");
    machine.commit(&main);
    start_together(&machine, &main, crate::faults::length(30, 200), [3000, 8123]);
}
