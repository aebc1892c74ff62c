//! Completions, man pages and the reference.

use berth_tests::{Machine, assert_contains, assert_current, read};

#[test]
fn the_reference_is_current() {
    let machine = Machine::new();
    assert_current(
        "docs/reference/cli.md",
        &machine.human().berth(&machine.home, "man --markdown").ok(),
    );
}

#[test]
fn every_command_and_the_daemon_get_a_page_without_a_daemon_starting() {
    let machine = Machine::new();
    let (human, home) = (machine.human(), &machine.home);
    let written = human.berth(home, "man --out man/man1").json()["written"].take();
    let page = |name: &str| read(home.join(format!("man/man1/{name}.1")));

    let reference = human.berth(home, "man --markdown").ok();
    let headings = reference.lines().filter_map(|line| line.strip_prefix("##"));
    let names: Vec<_> =
        headings.map(|it| it.trim_start_matches(['#', ' ']).replace(' ', "-")).collect();
    names.iter().for_each(|name| assert_contains(page(name), ".SH EXAMPLES"));
    assert_eq!(written.as_array().unwrap().len(), names.len() + 2);
    assert_contains(page("berth-project-add"), r"\-\-allow\-non\-git");
    assert_contains(page("berthd"), r"\-\-diagnose");
    assert_eq!(human.berth(home, "man").ok(), page("berth"));
    assert!(!machine.state().exists());
}

#[test]
#[ignore = "needs bash, zsh and fish"]
fn shells_complete_commands_and_flags() {
    let machine = Machine::new();
    let human = machine.human();
    let run =
        |shell: &str, script: &str| human.command(&machine.home, shell).arg("-c").arg(script).ok();
    let bash = r#"eval "$(berth completions bash)"; COMP_WORDS=(berth claim --dy); COMP_CWORD=2
        _berth berth --dy claim; echo "${COMPREPLY[@]}""#;
    assert_eq!(run("bash", bash), "--dynamic\n");
    assert_contains(
        run("fish", "berth completions fish | source; complete -C 'berth service un'"),
        "uninstall",
    );
    let zsh = "berth completions zsh > _berth; fpath=(~ $fpath); autoload compinit; compinit -u
        zsh -n _berth && echo $_comps[berth]";
    assert_eq!(run("zsh", zsh), "_berth\n");
}
