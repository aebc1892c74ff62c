//! Unedited repositories, in three checkouts at once.

use berth_tests::{assert_contains, eventually, write};

use super::*;

const BOTH_WAYS: [Way; 2] = [Way::Run, Way::Shell];

/// Three checkouts of a case that berth has never met.
fn fresh_case(machine: &Machine, name: &str) -> [PathBuf; 3] {
    unregistered(machine, &servers::copy_case(machine, name))
}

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
    let (human, checkouts) = (servers::human(&machine), fresh_case(&machine, "turbo"));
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
    let machine = machine();
    let (human, checkouts) = (servers::human(&machine), fresh_case(&machine, "procfile"));
    let addresses = ["localhost:5000/where", "localhost:5100/where", "localhost:5200/where"];
    serve_side_by_side(&human, &checkouts, &BOTH_WAYS, "bin/dev", &addresses);
}

#[test]
#[ignore = "needs root, Chromium and .ci/programs/servers"]
fn vite_and_its_api_under_run_and_in_a_shell() {
    let machine = machine();
    let (human, checkouts) = (servers::human(&machine), fresh_case(&machine, "concurrently"));
    servers::link_packages(&machine);
    for checkout in &checkouts {
        write(checkout.join("index.html"), format!("<!doctype html><h1>{}</h1>", mark(checkout)));
    }
    let addresses = ["localhost:3001/api/where", "localhost:5173", "localhost:5173/api/where"];
    let mut commands =
        serve_side_by_side(&human, &checkouts, &BOTH_WAYS, "npm run dev", &addresses);

    let chromium = human.sh(&machine.home, "command -v chromium").ok();
    let tests_its_own = |checkout: &Path, playwright: Command| {
        let said = playwright.env("CHROMIUM", chromium.trim()).ok();
        assert_contains(said, format!("TESTED http://localhost:5173/ {}\n", mark(checkout)));
    };
    tests_its_own(&checkouts[1], human.sh(&checkouts[1], "npx playwright test"));

    // With only main serving, Playwright must find 5173 closed, and start a server.
    commands.drain(1..).for_each(Child::stop);
    let down = &checkouts[2];
    eventually("its servers to end", || curl(&human, down, "localhost:5173").run().code != 0);
    tests_its_own(down, command(&human, down, Way::Shell, "npx playwright test"));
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
fn storybook_wrangler_and_an_inspector_under_run_and_in_a_shell() {
    let machine = machine();
    let (human, checkouts) = (servers::human(&machine), fresh_case(&machine, "concurrently"));
    servers::link_packages(&machine);
    for checkout in &checkouts {
        let mark = mark(checkout);
        let worker = format!("export default {{ fetch: () => new Response({mark:?}) }}");
        write(checkout.join("worker.js"), worker);
        let story = format!("export default {{}}; export const A = {{ render: () => {mark:?} }}");
        write(checkout.join("a.stories.js"), story);
    }
    let serve =
        |line, addresses| serve_side_by_side(&human, &checkouts, &BOTH_WAYS, line, addresses);
    serve("npm run debug", &["localhost:3001/api/where", "127.0.0.1:9229/json"]);
    // wrangler finds 9229 busy in its own checkout, as it would alone, and takes the next.
    serve("npm run worker", &["localhost:8787"]).into_iter().for_each(Child::stop);
    serve("npm run storybook -- --no-open --no-version-updates", &["localhost:6006/a.stories.js"]);
}
