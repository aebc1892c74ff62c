//! Which port a bind gets, and where a connection goes, under the real library.

use std::net::TcpStream;

use berth_tests::{assert_contains, read};
use nix::sys::signal::Signal;

use super::*;

/// The real port of the checkout's server for a number, once that is up.
#[track_caller]
fn real_port(actor: &Actor, checkout: &Path, number: u16) -> u16 {
    actor.berth(checkout, &format!("wait {number}")).json()["port"].as_u64().unwrap() as u16
}

/// Checks that the server listens on this very port.
#[track_caller]
fn assert_on(shop: &Shop, server: &Child, port: u16) {
    let record = shop.machine.human().who(&shop.machine.home, port);
    assert_eq!(record["live"]["pid"], server.pid, "{record}");
}

fn run(actor: &Actor, checkout: &Path, flags: &str, script: &str) -> Child {
    let script = format!("serve() {{ berth-puppet serve $1; }}; {script}");
    actor.berth(checkout, &format!("run {flags} -- sh -c")).arg(script).spawn()
}

#[test]
fn a_usual_port_becomes_the_checkouts_own_wherever_in_it_the_process_is() {
    let shop = Shop::new();
    let (machine, hooked) = (&shop.machine, shop.machine.human().hooked(&shop.main));
    assert_on(&shop, &hooked.serve(&shop.main, shop.api), machine.port(1, 0, 1));
    // The worktree has never asked for a slot, and the variables are still the main checkout's.
    assert_on(&shop, &hooked.serve(&shop.linked, shop.api), machine.port(1, 1, 1));
    let vendored = machine.repo("linked/vendor/library");
    assert_on(&shop, &hooked.serve(&vendored, shop.web), machine.port(1, 1, 0));
    let inner = machine.worktree(&shop.main, "shop/trees/inner");
    assert_on(&shop, &hooked.serve(&inner, shop.web), machine.port(1, 2, 0));
}

#[test]
fn a_process_that_left_its_checkout_keeps_it_unless_it_went_somewhere_in_particular() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let (hooked, own) = (machine.human().hooked(&shop.linked), machine.port(1, 1, 0));
    let unrelated = machine.repo("unrelated");
    for (directory, in_shell, under_run) in [
        (Path::new("/"), own, own),
        (&machine.home, shop.web, own),
        (&unrelated, shop.web, shop.web),
    ] {
        let server = hooked.serve(directory, shop.web);
        assert_on(&shop, &server, in_shell);
        server.stop();
        let script = format!("cd {}; exec berth-puppet serve {}", directory.display(), shop.web);
        let server = run(&human, &shop.linked, "", &script);
        server.wait_for_output("listening");
        assert_on(&shop, &server, under_run);
        server.stop();
        // The switchboard would keep the number from the next server that is not moved.
        as_person(&human, &shop.linked, "focus --none").ok();
    }
}

#[test]
fn a_shared_a_leased_and_an_own_port_stay_where_they_are() {
    let shop = Shop::new();
    let machine = &shop.machine;
    let shared = machine.spare_port(7);
    machine.configure("shared.stack", &format!("ports = {{ grafana = {shared} }}"));
    let hooked = machine.human().hooked(&shop.main);
    let leased = hooked.berth(&shop.main, "claim --dynamic 1").port();
    for port in [shared, leased, machine.port(1, 0, 1), machine.port(1, 0, 50)] {
        let server = hooked.serve(&shop.main, port);
        assert_on(&shop, &server, port);
        assert_eq!(shop.dial(&hooked, &shop.linked, port), pid(&server));
    }
}

#[test]
fn a_number_that_a_program_outside_every_checkout_holds_is_busy_and_reached_as_without_berth() {
    let shop = Shop::new();
    let (machine, number) = (&shop.machine, shop.machine.spare_port(5));
    let outsider = machine.human().serve(&machine.home, number);
    let hooked = machine.human().hooked(&shop.linked);
    let failure = hooked.sh(&shop.linked, &format!("berth-puppet serve {number}")).fails(1);
    assert_contains(failure, "AddrInUse");
    assert_eq!(shop.dial(&hooked, &shop.linked, number), pid(&outsider));
}

#[test]
fn a_neighbours_real_port_is_never_bound() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human().hooked(&shop.linked));
    let theirs = machine.port(1, 1, 0);
    let server = human.serve(&shop.main, theirs);
    assert_eq!(human.who(&shop.main, real_port(&human, &shop.main, theirs))["kind"], "dynamic");
    assert_eq!(shop.dial(&human, &shop.main, theirs), pid(&server));
    assert_eq!(shop.dial(&human, &shop.linked, theirs), "refused");
}

#[test]
fn no_checkout_keeps_a_number_that_the_scan_missed_because_it_came_first() {
    let shop = Shop::new();
    let (machine, plain) = (&shop.machine, shop.machine.human());
    let hooked = machine.human().hooked(&shop.main);
    let (number, before) = (machine.spare_port(5), read(machine.policy()));
    let first = hooked.serve(&shop.main, number);
    assert_eq!(shop.dial(&hooked, &shop.linked, number), "refused");
    let second = hooked.serve(&shop.linked, number);
    for (checkout, server) in [(&shop.main, &first), (&shop.linked, &second)] {
        let record = hooked.who(checkout, real_port(&hooked, checkout, number));
        assert_eq!([&record["kind"], &record["movedFrom"]], [&json!("dynamic"), &json!(number)]);
        assert_eq!(shop.dial(&hooked, checkout, number), pid(server));
        assert_eq!(shop.dial(&plain, checkout, number), pid(server));
    }

    // The switchboard keeps only usual ports through a restart.
    [first, second].into_iter().for_each(Child::stop);
    let stopped = std::time::Instant::now();
    eventually("the number to be free", || plain.who(&machine.home, number)["live"].is_null());
    assert!(stopped.elapsed().as_secs() < 25);
    assert_eq!(read(machine.policy()), before);
}

#[test]
fn a_usual_port_is_closed_unless_this_checkout_or_an_outsider_serves_it() {
    let shop = Shop::new();
    let (machine, plain) = (&shop.machine, shop.machine.human());
    let hooked = machine.human().hooked(&shop.linked);
    let outsider = plain.serve(&machine.home, shop.api);
    assert_eq!(shop.dial(&hooked, &shop.linked, shop.api), pid(&outsider));
    outsider.stop();

    let unmoved = plain.serve(&shop.main, shop.web);
    let moved = shop.serve(&plain, &shop.main, shop.api);
    for (number, server) in [(shop.web, &unmoved), (shop.api, &moved)] {
        assert_eq!(shop.dial(&hooked, &shop.linked, number), "refused");
        assert_eq!(shop.dial(&hooked, &shop.main, number), pid(server));
    }
    assert_eq!(shop.dial(&hooked, &shop.linked, machine.port(1, 0, 1)), pid(&moved));
}

#[test]
fn a_server_gets_a_pool_port_if_a_stranger_has_its_own_and_collides_only_with_its_twin() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let _stranger = human.serve(&machine.home, machine.port(1, 0, 0));
    let server = shop.serve(&human, &shop.main, shop.web);
    let port = real_port(&human, &shop.main, shop.web);
    assert_eq!(human.who(&shop.main, port)["kind"], "dynamic");
    assert_eq!(human.berth(&shop.main, "url").json()["port"], port);

    let twin = run(&human, &shop.main, "", &format!("serve {}", shop.web)).wait().expect(1);
    assert_contains(&twin.stderr, format!("in use by server (pid {}", server.pid));
    assert_contains(&twin.stderr, "AddrInUse");
}

#[test]
fn the_roles_port_goes_to_one_number_which_becomes_usual_only_if_the_role_was_typed() {
    let machine = Machine::new();
    let (human, blog) = (machine.human(), isolated(&machine, "blog", ""));
    let [first, second, third] = [5, 6, 7].map(|index| machine.spare_port(index));
    let _command = run(&human, &blog, "", &format!("serve {first} & serve {second}"));
    let mut ports = [first, second].map(|number| real_port(&human, &blog, number));
    ports.sort();
    assert_eq!(human.who(&blog, ports[0])["kind"], "dynamic");
    assert_eq!(ports[1], machine.port(1, 0, 0));

    // A later command's lesson shows that there has been time to learn.
    let _later = run(&human, &blog, "--role docs", &format!("serve {third}"));
    assert_eq!(real_port(&human, &blog, third), machine.port(1, 0, 6));
    eventually("the lesson", || read(machine.policy()).contains("\"docs\""));
    let projects = human.berth(&blog, "project list").json();
    assert_eq!(projects[0]["usual"], json!({ third.to_string(): "docs" }));
}

#[test]
fn under_run_another_number_does_not_take_a_role_that_has_a_usual_port() {
    let shop = Shop::new();
    let (human, number) = (shop.machine.human(), shop.machine.spare_port(5));
    let _server = run(&human, &shop.main, "", &format!("serve {number}"));
    assert_eq!(human.who(&shop.main, real_port(&human, &shop.main, number))["kind"], "dynamic");
    assert_contains(human.berth(&shop.main, "ls").ok(), format!("for {number}"));
}

#[test]
fn url_and_wait_find_a_role_whose_server_is_in_the_pool() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), isolated(&machine, "shop", ""));
    machine.configure("projects.shop", "apps = { backend = 'api' }");
    std::fs::create_dir(shop.join("backend")).unwrap();
    let server = machine.human().hooked(&shop).serve(&shop.join("backend"), machine.spare_port(5));
    let record = human.berth(&shop, "wait --role api").json();
    assert_eq!([&record["kind"], &record["live"]["pid"]], [&json!("dynamic"), &json!(server.pid)]);
    assert_eq!(human.berth(&shop, "url api").json()["port"], record["port"]);
}

#[test]
fn two_apps_that_ask_for_one_number_each_play_their_own_role_in_either_order() {
    let machine = Machine::new();
    let (human, number) = (machine.human(), machine.spare_port(0));
    let shop = isolated(&machine, "shop", &format!("{number} = 'docs'"));
    machine.configure("projects.shop", "apps = { web = 'web', docs = 'docs' }");
    for order in [["web", "docs"], ["docs", "web"]] {
        let servers = order.map(|app| {
            std::fs::create_dir_all(shop.join(app)).unwrap();
            // Like Vite, it tries the next number if its own is busy.
            let script = format!("cd {app}; serve {number} || serve {}", number + 1);
            let server = run(&human, &shop, "", &script);
            server.wait_for_output("listening");
            server
        });
        let ports = order.map(|app| {
            let record = human.berth(&shop, &format!("wait --role {app}")).json();
            assert_eq!(record["live"]["cwd"], json!(shop.join(app)), "{order:?}");
            record["port"].as_u64().unwrap() as u16
        });
        servers.into_iter().for_each(Child::stop);
        eventually("their end", || {
            ports.iter().all(|port| TcpStream::connect(("127.0.0.1", *port)).is_err())
        });
    }
}

#[test]
fn a_number_is_filed_under_the_project_that_serves_it_with_its_usual_role() {
    let machine = Machine::new();
    let (human, number) = (machine.human(), machine.spare_port(0));
    isolated(&machine, "blog", &format!("{number} = 'web'"));
    machine.configure("projects.blog", &format!("declared = [{number}]"));
    let shop = isolated(&machine, "shop", &format!("{number} = 'api'"));
    let _server = machine.human().hooked(&shop).serve(&shop, number);
    human.berth(&shop, &format!("wait {number}")).ok();
    let record = human.who(&machine.home, number);
    assert_eq!([&record["project"], &record["role"]], ["shop", "api"]);
    assert!(!human.berth(&machine.home, "ls").ok().contains("blog"));
}

#[test]
fn ls_leaves_out_the_ephemeral_ports_of_a_server_that_it_lists() {
    let shop = Shop::new();
    let hooked = shop.machine.human().hooked(&shop.main);
    let server = hooked.serve_as("server", &shop.main, &format!("{} --also 0", shop.web));
    hooked.berth(&shop.main, &format!("wait {}", shop.web)).ok();
    let rows = |line| {
        let listing = hooked.berth(&shop.main, line).ok();
        listing.lines().filter(|row| row.contains(&format!("pid {}", server.pid))).count()
    };
    assert_eq!([rows("ls"), rows("ls --all")], [1, 2]);
}

#[test]
fn ls_lists_declared_and_usual_ports_under_one_heading() {
    let shop = Shop::new();
    let human = shop.machine.human();
    shop.machine.configure("projects.shop", &format!("declared = [{}]", shop.web));
    let _servers = [shop.web, shop.api].map(|number| shop.serve(&human, &shop.main, number));
    let listed = human.berth(&shop.main, "ls").ok();
    let sections = Vec::from_iter(listed.split("hardcoded ports"));
    assert_eq!(sections.len(), 2, "{listed}");
    for number in [shop.web, shop.api] {
        assert_contains(sections[1], format!("{number}  browsers reach"));
    }
}

#[test]
fn what_is_settled_needs_no_daemon_and_a_new_number_starts_one() {
    let shop = Shop::new();
    let (machine, hooked) = (&shop.machine, shop.machine.human().hooked(&shop.linked));
    let main = shop.serve(&hooked, &shop.main, shop.web);
    let daemon = machine.daemon_pid().unwrap();
    nix::sys::signal::kill(daemon, Signal::SIGSTOP).unwrap();
    assert_eq!(shop.dial(&hooked, &shop.linked, shop.web), "refused");
    let linked = hooked.serve(&shop.linked, shop.web);
    assert_eq!(shop.dial(&hooked, &shop.linked, shop.web), pid(&linked));
    assert_eq!(shop.dial(&hooked, &shop.main, shop.web), pid(&main));

    nix::sys::signal::kill(daemon, Signal::SIGKILL).unwrap();
    linked.stop();
    assert_eq!(shop.dial(&hooked, &shop.linked, shop.web), "refused");
    assert_eq!(shop.dial(&hooked, &shop.main, shop.web), pid(&main));
    let number = machine.spare_port(5);
    let new = hooked.serve(&shop.linked, number);
    assert!(machine.daemon_pid().is_some_and(|it| it != daemon));
    assert_eq!(shop.dial(&hooked, &shop.linked, number), pid(&new));
    assert_eq!(shop.dial(&hooked, &shop.main, number), "refused");
}

#[test]
fn a_server_that_did_not_wait_for_a_slow_or_dead_daemon_gets_its_lease() {
    let shop = Shop::new();
    let (machine, hooked) = (&shop.machine, shop.machine.human().hooked(&shop.linked));
    let lessee = |role| hooked.who(&shop.linked, machine.port(1, 1, role))["lease"]["role"].take();
    let daemon = machine.daemon_pid().unwrap();
    nix::sys::signal::kill(daemon, Signal::SIGSTOP).unwrap();
    let web = hooked.serve(&shop.linked, shop.web);
    nix::sys::signal::kill(daemon, Signal::SIGCONT).unwrap();
    eventually("the lease", || lessee(0) == "web");
    web.stop();
    eventually("the lease's end", || lessee(0).is_null());

    hooked.berth(&shop.linked, "daemon stop").ok();
    let _api = hooked.serve(&shop.linked, shop.api);
    eventually("the lease", || lessee(1) == "api");
}

#[test]
fn wait_and_url_with_no_argument_find_a_server_that_a_hooked_shell_moved_to_the_pool() {
    let machine = Machine::new();
    let (human, shop) = (machine.human(), isolated(&machine, "shop", ""));
    let server = machine.human().hooked(&shop).serve(&shop, machine.spare_port(5));
    let record = human.berth(&shop, "wait --timeout 10").json();
    assert_eq!([&record["kind"], &record["live"]["pid"]], [&json!("dynamic"), &json!(server.pid)]);
    assert_eq!(human.berth(&shop, "url").json()["port"], record["port"]);
    human.berth(&shop, "wait --role web --timeout 0").error();

    // A command that is on its way to the role's port is waited for.
    let starting = run(&human, &shop, "", "echo begun; sleep 600");
    starting.wait_for_output("begun");
    assert_eq!(human.berth(&shop, "wait --timeout 0.5").error()["code"], "timeout");
}

#[test]
#[ignore = "needs root, to give it up"]
fn a_server_that_gave_up_root_reaches_its_own_checkout() {
    // In a container, root may not look into another account's processes.
    for rights in ["+sys_ptrace", "-sys_ptrace"] {
        let shop = Shop::new();
        let (home, human) = (&shop.machine.home, shop.machine.human());
        human.berth(home, "daemon stop").ok();
        let limited = |cwd: &Path, line: &str| {
            human.command(cwd, "setpriv").args(&format!("--bounding-set {rights} {line}"))
        };
        limited(home, "berth daemon start").ok();
        let [main, linked] = [&shop.main, &shop.linked].map(|checkout| {
            let serve = format!("berth run -- berth-puppet serve {}", shop.web);
            let server = limited(checkout, &serve).spawn();
            limited(checkout, &format!("berth wait {}", shop.web)).ok();
            server
        });
        let dial = format!("exec 3<>/dev/tcp/127.0.0.1/{}; head -1 <&3", shop.web);
        let script = format!("setpriv --reuid 54321 bash -c '{dial}'; true");
        let reached = |cwd: &Path| {
            let line = if cwd == home { "sh -c" } else { "berth run -- sh -c" };
            limited(cwd, line).arg(&script).ok().trim().to_owned()
        };
        assert_eq!([reached(&shop.linked), reached(home)], [pid(&linked), pid(&main)], "{rights}");
    }
}

#[test]
#[ignore = "needs root, to give it up"]
fn a_server_that_gave_up_root_before_it_listened_is_named_with_the_cause() {
    let shop = Shop::new();
    let (human, number) = (shop.machine.human(), shop.machine.spare_port(7));
    let script = format!(
        "import os, socket, time; os.setuid(54321); \
         it = socket.create_server(('127.0.0.1', {number})); print('up', flush=True); time.sleep(600)"
    );
    let server = human.berth(&shop.linked, "run -- python3 -c").arg(script).spawn();
    server.wait_for_output("up");
    let who = human.who(&shop.linked, number);
    assert_eq!((&who["state"], &who["attention"]), (&json!("drift"), &json!(true)));
    assert_contains(who["advisory"]["text"].to_string(), "before it gives up root");
}
