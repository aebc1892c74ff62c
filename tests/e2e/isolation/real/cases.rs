//! Unedited repositories, in three checkouts at once.

use berth_tests::{assert_contains, eventually, write};

use super::*;

const BOTH_WAYS: [Way; 2] = [Way::Shell, Way::Run];

/// Starts the command in each checkout, and checks that curl there gets that checkout's mark from
/// each address. The checkouts take turns among `ways`.
fn serve_side_by_side(
    human: &Actor,
    checkouts: &[PathBuf],
    ways: &[Way],
    line: &str,
    addresses: &[&str],
) -> Vec<Child> {
    let start = |(checkout, way): (&PathBuf, &Way)| {
        let server = command(human, checkout, *way, line).spawn();
        addresses.iter().for_each(|address| drop(first_answer(human, checkout, &server, address)));
        server
    };
    let servers = checkouts.iter().zip(ways.iter().cycle()).map(start).collect();
    for checkout in checkouts {
        for address in addresses {
            assert_contains(curl(human, checkout, address).ok(), mark(checkout));
        }
    }
    assert_eq!(human.berth(&checkouts[0], "check").json()["summary"]["attention"], 0);
    servers
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn turbo_under_run_and_in_a_shell() {
    let machine = machine();
    let (human, checkouts) = (servers::human(&machine), case::<3>(&machine, "turbo"));
    checkouts.iter().for_each(|checkout| install_packages(checkout));
    let addresses = ["localhost:3000", "localhost:3001", "localhost:3002"];
    let commands = serve_side_by_side(&human, &checkouts, &BOTH_WAYS, "pnpm dev", &addresses);
    assert_contains(curl(&human, &checkouts[1], "localhost:3001").ok(), "linked-1/apps/docs");
    // turbo gives each task a process group of its own, which only it ends.
    for command in commands {
        nix::sys::signal::killpg(nix::unistd::Pid::from_raw(command.pid), nix::sys::signal::SIGINT)
            .unwrap();
        command.wait();
    }
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn a_procfile_under_run_and_in_a_shell() {
    for way in [Way::Run, Way::Shell] {
        let machine = machine();
        let (human, checkouts) = (servers::human(&machine), case::<3>(&machine, "procfile"));
        let addresses = ["localhost:5000/where", "localhost:5100/where", "localhost:5200/where"];
        serve_side_by_side(&human, &checkouts, &[way], "bin/dev", &addresses);
    }
}

#[test]
#[ignore = "needs root, Chromium and .ci/programs/servers"]
fn vite_and_its_api_under_run_and_in_a_shell() {
    let machine = machine();
    let (human, checkouts) = (servers::human(&machine), case::<3>(&machine, "concurrently"));
    servers::link_packages(&machine);
    for checkout in &checkouts {
        write(checkout.join("index.html"), format!("<!doctype html><h1>{}</h1>", mark(checkout)));
    }
    let addresses = ["localhost:3001/api/where", "localhost:5173", "localhost:5173/api/where"];
    let mut commands =
        serve_side_by_side(&human, &checkouts, &BOTH_WAYS, "npm run dev", &addresses);

    let chromium = human.sh(&machine.home, "command -v chromium").ok();
    let playwright = |checkout: &Path| {
        human.sh(checkout, "npx playwright test").env("CHROMIUM", chromium.trim())
    };
    for checkout in &checkouts {
        assert_contains(
            playwright(checkout).ok(),
            format!("TESTED http://localhost:5173/ {}\n", mark(checkout)),
        );
    }

    let (down, server) = (&checkouts[2], commands.pop().unwrap());
    server.stop();
    eventually("its servers to end", || curl(&human, down, "localhost:5173").run().code != 0);
    // Playwright starts Vite with no preload, which takes the next port, so the test times out.
    let said = playwright(down).run().stdout;
    assert!(
        checkouts[..2].iter().all(|it| !said.contains(&format!("5173/ {}", mark(it)))),
        "{said}"
    );
    let with_preloads =
        command(&human, down, Way::Shell, "npx playwright test").env("CHROMIUM", chromium.trim());
    assert_contains(with_preloads.ok(), format!("TESTED http://localhost:5173/ {}\n", mark(down)));
}

const MANAGE: &str = "import os, sys
os.environ['DJANGO_SETTINGS_MODULE'] = 'shop'
from django.core.management import execute_from_command_line
execute_from_command_line(sys.argv)";
const DJANGO: &str = "import os
from django.http import HttpResponse
from django.urls import path
DEBUG, SECRET_KEY, ROOT_URLCONF = True, 'a', 'shop'
urlpatterns = [path('', lambda request: HttpResponse('first ' + os.getcwd()))]";

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn django_keeps_its_checkout_across_reloads() {
    let machine = machine();
    let human = servers::human(&machine);
    let checkouts = repository::<3>(&machine, &[("manage.py", MANAGE), ("shop.py", DJANGO)]);
    let line = "python manage.py runserver";
    let mut commands =
        serve_side_by_side(&human, &checkouts, &[Way::Shell], line, &["localhost:8000"]);

    let edited = &checkouts[1];
    eventually("the reload", || {
        // Django may not have taken its first look at the file yet.
        write(edited.join("shop.py"), DJANGO.replace("first", "second"));
        std::thread::sleep(std::time::Duration::from_millis(1500));
        let answer = curl(&human, edited, "localhost:8000").run().stdout;
        assert!(answer.is_empty() || answer.ends_with(&mark(edited)), "{answer}");
        answer.starts_with("second")
    });
    assert_eq!(
        curl(&human, &checkouts[0], "localhost:8000").ok(),
        format!("first {}", mark(&checkouts[0]))
    );
    commands.remove(1).stop();
    eventually("its server to end", || curl(&human, edited, "localhost:8000").run().code != 0);
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn a_rack_app_under_puma_with_workers() {
    let machine = machine();
    let human = servers::human(&machine);
    let files = [
        ("config.ru", "run ->(_) { [200, {}, [Dir.pwd]] }"),
        ("config/puma.rb", "port 3000\nworkers 2"),
    ];
    let checkouts = repository::<3>(&machine, &files);
    let mut commands =
        serve_side_by_side(&human, &checkouts, &[Way::Run], "puma", &["localhost:3000"]);
    commands.remove(1).stop();
    eventually("its server to end", || {
        curl(&human, &checkouts[1], "localhost:3000").run().code != 0
    });
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn two_wranglers_run_at_once() {
    let machine = machine();
    let (human, checkouts) = (servers::human(&machine), case::<2>(&machine, "concurrently"));
    servers::link_packages(&machine);
    for checkout in &checkouts {
        write(
            checkout.join("worker.js"),
            format!("export default {{ fetch: () => new Response({:?}) }}", mark(checkout)),
        );
    }
    serve_side_by_side(&human, &checkouts, &[Way::Run], "npm run worker", &["localhost:8787"]);
}

const GO: &str = r#"package main

import "net/http"

func main() {
	panic(http.ListenAndServe(":8080", nil))
}
"#;

#[test]
#[ignore = "needs root and Go"]
fn a_go_server_with_its_port_in_its_source_is_named_as_unmoved() {
    let machine = machine();
    let human = machine.human();
    let [shop] = repository(&machine, &[("main.go", GO), ("go.mod", "module shop\n")]);
    let server = human.berth(&shop, "run -- go run main.go").spawn();
    human.berth(&shop, "wait 8080 --timeout 300").ok();
    let said = server.stderr();
    assert_contains(&said, "is not isolated");
    assert_contains(&said, "main.go:6");
    assert_contains(&said, "os.Getenv");
    assert!(!said.contains("is moved"), "{said}");
    assert_contains(human.berth(&shop, "check").ok(), "it was not moved");
}
