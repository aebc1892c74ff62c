//! The library runs inside other people's programs, which must not be able to tell.

use berth_tests::{assert_contains, compile_sockets, read, write};

use super::*;

/// Plays a scene of `tests/programs/sockets.c` without berth, and then on each of these numbers.
fn play(shop: &Shop, scene: &str, numbers: &[u16]) {
    let (machine, program) = (&shop.machine, compile_sockets(&shop.machine, "cc"));
    let play = |actor: &Actor, number: u16| {
        let outcome =
            actor.command(&shop.linked, &program).args(&format!("{scene} {number}")).run();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("ok\n", ""), "on {number}");
    };
    play(&machine.human(), machine.spare_port(9));
    // While the main checkout sits on the number itself, only a moved program can bind it.
    let _unmoved = machine.human().serve(&shop.main, shop.web);
    let hooked = machine.human().hooked(&shop.linked);
    for number in numbers {
        if scene == "traces" {
            // The library then has a daemon to start, which the program must not see either.
            hooked.berth(&shop.main, "daemon stop").ok();
        }
        play(&hooked, *number);
    }
}

#[test]
fn a_program_is_shown_the_number_that_it_asked_for_also_after_fork_and_exec() {
    let shop = Shop::new();
    play(&shop, "names", &[shop.web, shop.machine.port(1, 1, 0), shop.machine.spare_port(5)]);
}

#[test]
fn a_call_leaves_no_errno_descriptor_or_child_behind() {
    let shop = Shop::new();
    play(&shop, "traces", &[shop.web, shop.machine.spare_port(5)]);
}

#[test]
fn it_is_safe_in_threads_after_a_fork_and_in_a_signal_handler() {
    let shop = Shop::new();
    play(&shop, "races", &[shop.web]);
}

#[test]
fn a_move_is_announced_once_on_runs_stderr_and_never_in_a_programs_data() {
    let shop = Shop::new();
    let (machine, web) = (&shop.machine, shop.web);
    let program = compile_sockets(machine, "cc").display().to_string();
    let script = format!("{program} names {web} 2>&1 | cat > data; {program} names {web}");
    let said = machine.human().berth(&shop.main, "run -- sh -c").arg(script).run().expect(0).stderr;
    let real = machine.port(1, 0, 0);
    assert_eq!(said, format!("berth: port {web} of this checkout is at http://localhost:{real}\n"));
    assert_eq!(read(shop.main.join("data")), "ok\n");
}

#[test]
fn it_stands_aside_when_told_to_in_a_forwarder_and_where_isolation_is_off() {
    let shop = Shop::new();
    let (machine, hooked) = (&shop.machine, shop.machine.human().hooked(&shop.main));
    let stays = |actor: &Actor, name: &str| {
        let server = actor.serve_as(name, &shop.main, &shop.web.to_string());
        assert_eq!(actor.who(&machine.home, shop.web)["live"]["pid"], server.pid, "{name}");
        server.stop();
    };
    stays(&machine.human().hooked(&shop.main).with("BERTH_MOVER", "off"), "server");
    stays(&hooked, "kubectl");
    as_person(&hooked, &shop.main, "project add --no-isolate").ok();
    stays(&hooked, "server");
}

#[test]
fn it_stands_aside_once_berth_is_uninstalled() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let hooked = machine.human().hooked(&shop.linked).with("PATH", "/usr/bin:/bin");
    human.berth(&shop.main, "daemon stop").ok();
    for name in ["berth", "berthd"] {
        let link = machine.state().join("bin").join(name);
        std::fs::remove_file(&link).unwrap();
        std::os::unix::fs::symlink(machine.home.join("removed"), link).unwrap();
    }
    for number in [shop.web, machine.spare_port(5)] {
        let server = hooked.serve(&shop.linked, number);
        assert_eq!(shop.dial(&human, &machine.home, number), pid(&server));
        assert_eq!(shop.dial(&hooked, &shop.main, number), pid(&server));
        assert_eq!(server.stderr(), "");
    }
    assert_eq!(machine.daemon_pid(), None);
}

#[test]
fn a_shell_whose_library_was_deleted_goes_on_and_the_next_run_restores_it() {
    let shop = Shop::new();
    let hooked = shop.machine.human().hooked(&shop.main);
    let script = r#"rm "$LD_PRELOAD"; git rev-parse --show-toplevel; berth run -- true"#;
    assert_eq!(hooked.sh(&shop.main, script).ok().trim(), shop.main.to_str().unwrap());
    assert_eq!(hooked.sh(&shop.main, "git status --short").run().expect(0).stderr, "");
}

/// Go builds such programs, and direnv from conda-forge is one.
#[test]
fn a_program_that_has_a_loader_but_no_libc_starts() {
    let shop = Shop::new();
    let hooked = shop.machine.human().hooked(&shop.main);
    let exit = match std::env::consts::ARCH {
        "x86_64" => "mov $231, %eax; mov $7, %edi; syscall",
        _ => "mov x8, 94; mov x0, 7; svc 0",
    };
    let source = format!(".globl _start\n_start: {exit}\n");
    hooked.sh(&shop.machine.home, "cc -nostdlib -pie -o bare -x assembler -").stdin(source).ok();
    assert_eq!(hooked.command(&shop.main, shop.machine.home.join("bare")).fails(7), "");
}

#[test]
fn the_users_own_library_is_kept() {
    let shop = Shop::new();
    let (machine, human) = (&shop.machine, shop.machine.human());
    let source = "#include <unistd.h>\nint listen() { write(1, \"theirs\", 6); _exit(0); }";
    human.sh(&machine.home, "cc -w -shared -fPIC -o theirs.so -x c -").stdin(source).ok();
    let command = human.berth(&shop.main, &format!("run -- berth-puppet serve {}", shop.web));
    let outcome = command.env("LD_PRELOAD", machine.home.join("theirs.so").display()).run();
    assert_eq!(outcome.stdout, "theirs");
    assert_contains(outcome.stderr, format!("localhost:{}", machine.port(1, 0, 0)));
}

#[test]
#[ignore = "needs root, for a network of its own"]
fn it_stands_aside_in_another_network() {
    let shop = Shop::new();
    let hooked = shop.machine.human().hooked(&shop.main);
    let line = format!("--net berth-puppet serve {} --address 0.0.0.0", shop.web);
    let server = hooked.command(&shop.main, "unshare").args(&line).spawn();
    server.wait_for_output("listening");
    let sockets = read(format!("/proc/{}/net/tcp", server.pid));
    assert_contains(sockets, format!("00000000:{:04X}", shop.web));
}

#[test]
fn a_new_table_takes_effect_in_a_process_that_has_searched_the_old_one() {
    let shop = Shop::new();
    let (machine, number) = (&shop.machine, shop.web);
    let hooked = machine.human().hooked(&shop.main);
    let servers = [0, 1].map(|role| machine.human().serve(&shop.main, machine.port(1, 0, role)));
    let leads_to = |role| {
        let rule = format!(" {number}:{}", machine.port(1, 0, role));
        let table = read(machine.state().join("moves"));
        table.lines().any(|it| it.starts_with("connect sure") && it.contains(&rule))
    };
    // bash makes both connections itself.
    let dial = format!("read -r pid </dev/tcp/127.0.0.1/{number}; echo $pid");
    let script = format!("{dial}; until [ -e go ]; do sleep 0.1; done; {dial}");
    eventually("the first table", || leads_to(0));
    let client = hooked.command(&shop.main, "bash").arg("-c").arg(script).spawn();
    client.wait_for_output("\n");

    let usual = |number: u16, other: u16| format!("{number} = 'web', {other} = 'api'");
    let swapped =
        read(machine.policy()).replace(&usual(number, shop.api), &usual(shop.api, number));
    write(machine.policy(), swapped);
    hooked.berth(&shop.main, &format!("wait {number}")).ok();
    eventually("the second table", || leads_to(1));
    write(shop.main.join("go"), "");
    assert_eq!(client.wait().stdout, format!("{}\n{}\n", servers[0].pid, servers[1].pid));
}
