//! Ports follow `cd` in the real shells.

mod jujutsu;
mod neighbours;

use std::fs;
use std::os::unix::fs::symlink;

use berth_tests::{Machine, assert_contains, bin_dir, read, workspace, write};
use nix::sys::signal::{Signal, kill};

/// Text that any shell would mangle if it were quoted wrongly.
const AWKWARD: &str = r#"it's \\ "$(id)" `id` %self"#;

/// Puts a program that `.ci/programs/shells` installed on the machine's `PATH`.
fn provide(machine: &Machine, program: &str) {
    let installed = workspace().join("target/tools/shells/bin").join(program);
    assert!(installed.exists(), "run .ci/programs/shells first");
    symlink(installed, machine.bin().join(program)).unwrap();
}

/// Runs `lines` in a shell that has loaded the hook. `show` prints what a command would get.
fn session(machine: &Machine, shell: &str, lines: &str) -> Vec<String> {
    machine.install("show", r#"printf '%s\n' "${PORT-none} ${NOTE-none}""#);
    let (shell_line, load) = match shell {
        "fish" => ("fish --no-config", "berth shell-init fish | source".into()),
        _ => (shell, format!("set -u; eval \"$(berth shell-init {shell})\"")),
    };
    let nested = machine.home.join("nested");
    write(&nested, format!("{load}\nshow\ncd ~\nshow\n"));
    let script = machine.scratch("script");
    let lines = lines.replace("NESTED", &format!("{shell_line} {}", nested.display()));
    write(&script, format!("{load}\n{load}\n{lines}\n"));
    let human = machine.human().with("PORT", 3000);
    let command = human.command(&machine.home, "env").args(shell_line).arg(script);
    let outcome = command.run().expect(0);
    assert_eq!(outcome.stderr, "");
    outcome.stdout.lines().map(Into::into).collect()
}

fn ports_follow_cd(shell: &str) {
    let machine = Machine::new();
    let shop = machine.project("shop");
    machine.configure("projects.shop", &format!("env = {{ NOTE = '''{AWKWARD}''' }}"));
    machine.git(&shop, "worktree add -q -b inner 'inner one'");
    fs::create_dir_all(shop.join("src/deep")).unwrap();
    fs::create_dir_all(machine.home.join("plain/src")).unwrap();
    symlink(shop.join("src"), machine.home.join("link")).unwrap();
    machine.human().berth(&machine.home.join("plain"), "project add --allow-non-git").ok();
    machine.repo("unregistered");
    // Giving out a slot waits for the disk, and the hook does not wait for long.
    machine.human().berth(&shop.join("inner one"), "env").ok();

    let lines = "cd shop && show; cd 'inner one'; show; NESTED; show; cd ~/plain/src; show
                 cd ~/link/deep; show; cd ~/unregistered; show";
    let [main, inner] = [0, 1].map(|slot| format!("{} {AWKWARD}", machine.port(1, slot, 0)));
    let (plain, earlier) = (format!("{} none", machine.port(2, 0, 0)), "3000 none");
    let expected = [&*main, &inner, &inner, earlier, &inner, &plain, &main, earlier];
    assert_eq!(session(&machine, shell, lines), expected);

    let private = if shell == "fish" { "set -g NOTE mine" } else { "NOTE=mine" };
    let lines = format!("{private}; cd shop; cd 'inner one'; cd ~; echo $NOTE; show");
    assert_eq!(session(&machine, shell, &lines), ["mine", earlier]);

    let calls = machine.scratch("log");
    let berth = bin_dir().join("berth");
    machine.install("counting", &format!("echo >> {calls:?}; exec {berth:?} \"$@\""));
    let link = machine.state().join("bin/berth");
    berth_disk::files::replace_link(&link, &machine.bin().join("counting")).unwrap();
    let lines = format!("cd shop; rm {calls:?}; cd src; cd deep; cd ~/link; cd ~/shop; cd ~; cd /");
    session(&machine, shell, &lines);
    assert_eq!(read(&calls), "\n");

    // The policy's time lies ahead, because an old bash compares only whole seconds.
    let edited = machine.scratch("policy");
    write(&edited, read(machine.policy()).replace(AWKWARD, "edited"));
    let edit = format!("cp {edited:?} {0:?}; touch -t 203701010000 {0:?}", machine.policy());
    let lines = format!(
        "cd shop; {edit}; cd .; show; rm {calls:?}; cd src; cd ~/unregistered; show
         berth project add >/dev/null 2>&1; cd .; show"
    );
    let shown = session(&machine, shell, &lines);
    let added = machine.human().berth(&machine.home.join("unregistered"), "env").json();
    let (main, added) = (machine.port(1, 0, 0), &added["ports"][0]["port"]);
    assert_eq!(shown, [&format!("{main} edited"), earlier, &format!("{added} none")]);
    assert_eq!(read(calls), "\n\n");
}

#[test]
fn ports_follow_cd_in_bash() {
    ports_follow_cd("bash");
}

#[test]
#[ignore = "needs zsh"]
fn ports_follow_cd_in_zsh() {
    ports_follow_cd("zsh");
}

#[test]
#[ignore = "needs fish"]
fn ports_follow_cd_in_fish() {
    ports_follow_cd("fish");
}

#[test]
fn what_was_exported_by_hand_does_not_leave_its_checkout() {
    let machine = Machine::new();
    let shop = machine.project("shop");
    write(shop.join("compose.yaml"), "services: {db: {image: postgres, ports: ['5432:5432']}}");
    let lines = r#"cd shop; eval "$(berth env)"; eval "$(berth env --compose-override)"; cd ~
                   echo "$PORT ${SMTP_PORT-none} ${COMPOSE_FILE-none}""#;
    assert_eq!(session(&machine, "bash", lines), ["3000 none none"]);
}

#[test]
fn a_suspended_daemon_does_not_hang_the_shell_or_keep_old_ports() {
    let machine = Machine::new();
    machine.project("shop");
    let daemon = machine.daemon_pid().unwrap();
    let lines = format!("cd shop; show; kill -STOP {daemon}; cd ~ 2>&1; show");
    let shown = session(&machine, "bash", &lines);
    kill(daemon, Signal::SIGCONT).unwrap();
    assert_eq!([&*shown[0], &shown[2]], [&*format!("{} none", machine.port(1, 0, 0)), "3000 none"]);
    assert_contains(&shown[1], "did not answer");
}

#[test]
fn a_shell_that_a_slow_daemon_left_without_ports_gets_them_once_it_answers() {
    let machine = Machine::new();
    machine.project("shop");
    let (daemon, stamp) = (machine.daemon_pid().unwrap(), machine.state().join("shells.stamp"));
    let lines = format!(
        "kill -STOP {daemon}; cd shop 2>/dev/null; show; rm {stamp:?}; kill -CONT {daemon}
         until [ -e {stamp:?} ]; do sleep 0.1; done; cd .; show"
    );
    let ports = format!("{} none", machine.port(1, 0, 0));
    assert_eq!(session(&machine, "bash", &lines), ["3000 none", &ports]);
}

#[test]
fn the_prompt_catches_up_and_keeps_the_exit_status_and_other_hooks() {
    let machine = Machine::new();
    machine.project("shop");
    let human = machine.human();
    let typed = r#"PROMPT_COMMAND='echo status $?'
                   eval "$(berth shell-init bash)"
                   builtin cd shop; (exit 3)
                   echo port $PORT"#;
    let shown = human.command(&machine.home, "bash").args("--norc -i").stdin(typed).ok();
    let expected = format!("status 3\nport {}\n", machine.port(1, 0, 0));
    assert_contains(shown, expected);
}
