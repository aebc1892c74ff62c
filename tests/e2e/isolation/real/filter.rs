//! Go and static programs, which only the seccomp filter reaches.

use std::fs;

use berth_tests::{assert_contains, eventually, read, write};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::super::isolated;
use super::*;

const NOTE: &str = "berth: port 3100 of this checkout is at http://localhost:";
const REFUSED: &str = "dial tcp 127.0.0.1:3100: connect: connection refused\n";

fn fixture(name: &str) -> PathBuf {
    workspace().join("tests/fixtures/filter").join(name)
}

/// A person who has Go. All tests share its cache, or each would compile the same packages.
fn gopher(machine: &Machine) -> Actor<'_> {
    servers::human(machine).with("GOCACHE", installed("go-cache").display())
}

/// Checkouts whose `app` is the fixture's program, linked to libc as Go does by default.
fn shop<const N: usize>(machine: &Machine, human: &Actor) -> [PathBuf; N] {
    let main = isolated(machine, "shop", "3100 = 'web'");
    fill(&main, &[("go.mod", "module app\ngo 1.19"), ("main.go", &read(fixture("main.go")))]);
    human.sh(&main, "go build -buildvcs=false").ok();
    unregistered(machine, &main)
}

/// Starts a server, and waits until its number is routed.
fn serve(human: &Actor, checkout: &Path, way: Way, line: &str) -> Child {
    let server = command(human, checkout, way, line).spawn();
    server.wait_for_output("listening on 127.0.0.1:3100");
    human.berth(checkout, "wait 3100").ok();
    server
}

/// What `app get` prints when it reaches the server of `checkout`.
fn reached(checkout: &Path) -> String {
    format!("127.0.0.1:3100\n{} 127.0.0.1:3100", mark(checkout))
}

fn children(pid: impl std::fmt::Display) -> Vec<Pid> {
    let listed = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    listed.split_whitespace().map(|it| Pid::from_raw(it.parse().unwrap())).collect()
}

fn has_ended(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |it| it.contains(") Z "))
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn go_and_vite_run_unedited_in_three_checkouts() {
    let machine = machine();
    let (human, checkouts) = (gopher(&machine), case::<3>(&machine, "go-and-vite"));
    servers::link_packages(&machine);
    let ways = checkouts.iter().zip([Way::Run, Way::Shell, Way::Run]);
    let started =
        Vec::from_iter(ways.map(|(it, way)| command(&human, it, way, "make dev").spawn()));
    for (checkout, server) in checkouts.iter().zip(&started) {
        for address in ["localhost:3100/api", "localhost:5173/where"] {
            let answer = first_answer(&human, checkout, server, address);
            assert_eq!(answer.lines().next(), Some(&*mark(checkout)));
        }
    }
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn a_go_client_reaches_its_own_checkouts_server_or_none() {
    let machine = machine();
    let human = gopher(&machine);
    let [main, built, idle] = shop(&machine, &human);
    let first = serve(&human, &main, Way::Run, "go run . serve");
    let second = serve(&human, &built, Way::Run, "./app serve");
    assert_eq!(first.stderr(), format!("{NOTE}{}\n", machine.port(1, 0, 0)));
    for checkout in [&main, &built] {
        assert_eq!(command(&human, checkout, Way::Shell, "./app get").ok(), reached(checkout));
    }
    let refused = command(&human, &idle, Way::Run, "./app get").run().expect(1).stdout;
    assert_eq!(refused, REFUSED);

    let record = human.who(&built, machine.port(1, 1, 0));
    assert_eq!(record["live"]["pid"], json!(second.pid), "{record}");
    let supervisor = children(second.pid)[0];
    as_person(&human, &built, &format!("free {} --tree", machine.port(1, 1, 0))).at_terminal().ok();
    second.wait();
    eventually("the supervisor's end", || has_ended(supervisor));
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn a_program_is_filtered_however_it_is_started() {
    let machine = machine();
    let human = gopher(&machine);
    let [main, idle] = shop(&machine, &human);
    let _server = serve(&human, &main, Way::Run, "./app serve");
    write(idle.join("Makefile"), "all:\n\t@./app get");
    // Without the filter it would get as far as the switchboard, and print that address.
    for line in [
        "./app get",
        "go run . get",
        "make",
        "env PATH=$PWD:$PATH app get",
        "node -e 'child_process.spawnSync(\"./app\", [\"get\"], {stdio: \"inherit\"})'",
        "python -c 'import subprocess; subprocess.run([\"./app\", \"get\"])'",
        "python -c 'import os; os.posix_spawn(\"app\", [\"app\", \"get\"], os.environ); os.wait()'",
        "PATH=$PWD:$PATH python -c 'import os; os.posix_spawnp(\"app\", [\"app\", \"get\"], os.environ); os.wait()'",
        "python -c 'import os; os.system(\"./app get\")'",
        "ruby -e 'system(\"./app\", \"get\")'",
        "./app get $(seq 1000)",
        "./app start ./app get",
        "./app start berth run -- ./app get",
    ] {
        let said = command(&human, &idle, Way::Shell, line).run().stdout;
        assert!(said.starts_with(REFUSED), "{line}: {said}");
    }
    let zsh =
        human.command(&idle, "zsh").arg("-c").arg("eval \"$(berth shell-init zsh)\"; ./app get");
    let said = zsh.run();
    assert_eq!((said.stdout.as_str(), said.stderr.as_str()), (REFUSED, ""));
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn a_static_program_that_a_watcher_rebuilds_and_restarts_keeps_its_port() {
    let machine = machine();
    let human = gopher(&machine);
    let main = isolated(&machine, "shop", "3100 = 'web'");
    let source = r#"use std::io::*; fn main() {
        let server = std::net::TcpListener::bind("127.0.0.1:3100").unwrap();
        for mut it in server.incoming().flatten() {
            let _ = it.read(&mut [0; 999]);
            let _ = write!(it, "HTTP/1.0 200 OK\r\n\r\n{} {}", env!("EDIT"), it.local_addr().unwrap());
        } }"#;
    let watcher = "for edit in first second; do
        EDIT=$edit $RUSTC -C target-feature=+crt-static -o app main.rs || exit
        ./app & until [ -e $edit ]; do sleep 0.1; done; kill -KILL $!; wait; done";
    fill(&main, &[("main.rs", source), ("watch.sh", watcher)]);
    let sysroot = Process::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let rustc = format!("{}/bin/rustc", String::from_utf8(sysroot).unwrap().trim());
    let _watcher = command(&human, &main, Way::Run, "sh watch.sh").env("RUSTC", rustc).spawn();
    let real = format!("localhost:{}", machine.port(1, 0, 0));
    for edit in ["first", "second"] {
        eventually(edit, || {
            curl(&human, &main, &real).run().stdout == format!("{edit} 127.0.0.1:3100")
        });
        write(main.join(edit), "");
    }
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn hugo_and_caddy_are_moved_with_no_flag() {
    let machine = machine();
    let human = servers::human(&machine);
    let site = [("config.toml", "staticDir = 'files'"), ("files/.keep", "")];
    let checkouts = repository::<2>(&machine, &site);
    let lines = [("hugo server", 1313), ("caddy file-server --root files --listen :2015", 2015)];
    for (line, number) in lines {
        let started = checkouts.each_ref().map(|checkout| {
            write(checkout.join("files/where.txt"), mark(checkout));
            command(&human, checkout, Way::Shell, line).spawn()
        });
        for (checkout, server) in checkouts.iter().zip(&started) {
            let address = format!("localhost:{number}/where.txt");
            assert_eq!(first_answer(&human, checkout, server, &address), mark(checkout));
        }
    }
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn an_installed_go_program_is_moved_if_it_has_a_database_driver() {
    let machine = machine();
    let (human, source) = (gopher(&machine), machine.home.join("source"));
    let module = "module forge\ngo 1.19\n\
        require github.com/lib/pq v1.0.0\nreplace github.com/lib/pq => ./pq";
    fill(
        &source,
        &[
            ("go.mod", module),
            ("main.go", &read(fixture("main.go"))),
            ("driver.go", "package main\nimport _ \"github.com/lib/pq\""),
            ("pq/go.mod", "module github.com/lib/pq"),
            ("pq/pq.go", "package pq"),
        ],
    );
    human.command(&source, "go").args("build -buildvcs=false -o").arg(machine.bin()).ok();
    let checkouts: [_; 2] = unregistered(&machine, &isolated(&machine, "shop", "3100 = 'web'"));
    let ways = checkouts.iter().zip([Way::Run, Way::Shell]);
    let _servers = Vec::from_iter(ways.map(|(it, way)| serve(&human, it, way, "forge serve")));
    for checkout in &checkouts {
        assert_eq!(command(&human, checkout, Way::Run, "forge get").ok(), reached(checkout));
    }

    fs::rename(machine.bin().join("forge"), machine.bin().join("terraform")).unwrap();
    let line = "terraform start grep NoNewPrivs /proc/self/status";
    assert_eq!(command(&human, &checkouts[0], Way::Run, line).ok(), "NoNewPrivs:\t0\n");
}

#[test]
#[ignore = "needs root, Go, Docker's client and .ci/programs/servers"]
fn a_user_who_is_not_root_has_the_filter_on_the_built_program_alone() {
    let machine = machine();
    let human = gopher(&machine);
    let [main] = shop(&machine, &human);
    let home = tempfile::tempdir_in("/var/tmp").unwrap();
    let script = r#"
        git init -q shop && cd shop && cp ../app . && mkdir node_modules && cp app node_modules
        trap 'berth daemon stop >/dev/null 2>&1' EXIT
        berth run -- sh -c '
            PORT= ./app serve >log & berth wait 3100 >/dev/null; ./app get; echo; kill $!
            ../setuid-id -u
            docker --version | cut -c-14
            for app in ./app node_modules/app ../app; do $app start grep NoNewPrivs /proc/self/status; done'"#;
    let bin = berth_tests::bin_dir().display();
    let prepare = format!(
        "cp {}/app {bin}/berth {bin}/berthd . && chown -R nobody . && install -m 4755 /usr/bin/id setuid-id",
        main.display()
    );
    human.sh(home.path(), &prepare).ok();
    let said = human
        .command(home.path(), "setpriv")
        .args("--reuid nobody --regid nogroup --clear-groups env -i")
        .arg(format!("HOME={}", home.path().display()))
        .arg(format!("PATH={}:/usr/local/bin:/usr/bin", home.path().display()))
        .args("sh -c")
        .arg(script)
        .run()
        .expect(0);
    assert_contains(&said.stderr, "of this checkout is at");
    let rights = "NoNewPrivs:\t1\nNoNewPrivs:\t0\nNoNewPrivs:\t0\n";
    let answer = said.stdout.split_once(" 127.0.0.1:").map(|it| it.0);
    assert!(answer.is_some_and(|it| it.ends_with("/shop")), "{}", said.stdout);
    assert_contains(&said.stdout, format!("\n0\nDocker version\n{rights}"));
}

#[test]
#[ignore = "needs root, Go, fish and .ci/programs/servers"]
fn a_go_program_that_is_typed_or_pasted_in_a_hooked_fish_is_moved() {
    let machine = machine();
    let human = gopher(&machine);
    let [main] = shop(&machine, &human);
    let hook = "berth shell-init fish | source; function fish_prompt; echo waiting; end";
    let shell = human.command(&main, "fish").args("-i -C").arg(hook).at_terminal().spawn();
    shell.wait_for_output("waiting");
    shell.type_text("./app serve &\n");
    shell.wait_for_output("listening on 127.0.0.1:3100");
    assert_eq!(human.berth(&main, "wait 3100").json()["port"], machine.port(1, 0, 0));

    let pasted = "echo ./app >said; and A=1 ./app signals &\necho $last_pid >pid";
    shell.type_text(&format!("\x1b[200~{pasted}\x1b[201~\r"));
    shell.wait_for_output("ready with no child processes");
    eventually("its pid", || fs::read_to_string(main.join("pid")).is_ok_and(|it| !it.is_empty()));
    let status = read(format!("/proc/{}/status", read(main.join("pid")).trim()));
    assert_contains(status, "Seccomp:\t2");
    assert_eq!(read(main.join("said")), "./app\n");
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn ctrl_z_ctrl_c_and_the_exit_code_are_the_programs_own() {
    let machine = machine();
    let human = gopher(&machine);
    let [main] = shop(&machine, &human);
    let shell = human.command(&main, "bash").args("--norc -i").at_terminal().spawn();
    shell.type_text("berth run -- ./app signals\n");
    shell.wait_for_output("ready with no child processes");
    shell.type_text("\x1a");
    shell.wait_for_output("Stopped");
    let program = children(shell.pid)[0];
    assert_contains(read(format!("/proc/{program}/status")), "Seccomp:\t2");
    shell.type_text("fg; echo code $?\n");
    eventually("the program to go on", || !read(format!("/proc/{program}/stat")).contains(") T "));
    shell.type_text("\x03");
    shell.wait_for_output("code 41");
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn a_program_outlives_the_killing_of_either_of_its_supervisors_processes() {
    let machine = machine();
    let human = gopher(&machine);
    let [main] = shop(&machine, &human);
    let server = serve(&human, &main, Way::Run, "./app serve");
    let keeper = children(server.pid)[0];
    for victim in [children(keeper)[0], keeper] {
        kill(victim, Signal::SIGKILL).unwrap();
        eventually("its end", || has_ended(victim));
        assert_eq!(command(&human, &main, Way::Run, "./app get").ok(), reached(&main));
    }
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn where_the_filter_is_refused_a_program_gets_port_and_is_told_once() {
    let machine = machine();
    let human = gopher(&machine);
    let [main] = shop(&machine, &human);
    human.command(&main, "cc").args("-o refuse").arg(fixture("refuse.c")).ok();
    // Docker's default profile denies the first, and a kernel may refuse the second.
    for call in [nix::libc::SYS_pidfd_getfd, nix::libc::SYS_seccomp] {
        let refusing = |line| human.sh(&main, &format!("exec ./refuse {call} berth run -- {line}"));
        let server = refusing("./app serve").spawn();
        server.wait_for_output(&format!("listening on 127.0.0.1:{}", machine.port(1, 0, 0)));
        assert_contains(server.stderr(), "this system refuses the seccomp filter");
        server.stop();
        let twice = refusing("sh -c './app start true && ./app start true'").run().expect(0);
        assert_eq!(twice.stderr.matches("refuses the seccomp filter").count(), 1);
    }
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn go_test_is_filtered_and_keeps_its_cache_and_its_saved_flags() {
    let machine = machine();
    let human = gopher(&machine);
    let [main, linked] = shop(&machine, &human);
    let _server = serve(&human, &main, Way::Run, "./app serve");
    let test = "//go:build saved\n\npackage own\nimport (\"net\"; \"testing\")
        func TestBind(t *testing.T) { if _, err := net.Listen(\"tcp\", \"127.0.0.1:3100\"); err != nil { t.Fatal(err) } }";
    write(linked.join("own/own_test.go"), test);
    human.sh(&linked, "go env -w GOFLAGS=-tags=saved").ok();
    let go_test = || command(&human, &linked, Way::Run, "go test -vet=off ./own").ok();
    assert!(!go_test().contains("(cached)"));
    assert_contains(go_test(), "(cached)");
}

#[test]
#[ignore = "needs root, Go and .ci/programs/servers"]
fn gos_own_tests_of_sockets_give_the_same_results_under_the_filter() {
    let machine = machine();
    let human = gopher(&machine);
    let main = isolated(&machine, "shop", "3100 = 'web'");
    // The tests that are left out wait for name servers.
    let line = "go test -vet=off -short -count=1 -v -run 'TCP|UDP|Unix|Listen|Conn|Server|RPC|HTTP|File' net net/rpc net/http/httptest";
    let results = |command: Command| {
        let said = command.run().stdout;
        let verdicts =
            said.lines().filter_map(|it| it.trim().strip_prefix("--- ")?.split(" (").next());
        std::collections::BTreeSet::from_iter(verdicts.map(String::from))
    };
    let alone = results(human.sh(&main, line));
    assert!(alone.len() > 100, "{alone:?}");
    let filtered = results(human.sh(&main, &format!("berth run -- {line}")));
    assert_eq!(Vec::from_iter(filtered.symmetric_difference(&alone)), [""; 0]);
}
