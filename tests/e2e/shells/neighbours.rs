//! The hook beside the real direnv and mise, in interactive shells.

use std::path::{Path, PathBuf};

use berth_tests::{Actor, Machine, eventually, read, write};

use super::provide;

/// A main checkout and two worktrees. The other tool sets `PORT` in `first`, in `first/sub` and
/// in `elsewhere`, which is no checkout.
struct Scene<'a> {
    machine: &'a Machine,
    human: Actor<'a>,
    shell: &'a str,
    /// Each `show` adds a line with what a command would get.
    shown: PathBuf,
}

impl<'a> Scene<'a> {
    fn new(machine: &'a Machine, shell: &'a str, tool: &str) -> Self {
        provide(machine, tool);
        let human = machine.human().with("PORT", 3000).with("MISE_OFFLINE", 1);
        let shop = machine.project("shop");
        for name in ["first", "second"] {
            human.berth(&machine.worktree(&shop, name), "env").ok();
        }
        for (directory, port) in [("first", 3001), ("first/sub", 3002), ("elsewhere", 3003)] {
            let directory = machine.home.join(directory);
            let (file, text, approve) = match tool {
                "direnv" => (".envrc", format!("export PORT={port} THEIRS={port}"), "direnv allow"),
                _ => ("mise.toml", format!("[env]\nPORT = {port}\nTHEIRS = {port}"), "mise trust"),
            };
            write(directory.join(file), text);
            human.sh(&directory, approve).ok();
        }
        let shown = machine.scratch("log");
        let variables = "${PORT-none} ${THEIRS-none} ${BERTH_PROJECT-none}";
        machine.install("show", &format!("echo \"{variables}\" >> {shown:?}"));
        Self { machine, human, shell, shown }
    }

    /// Writes a startup file that loads the hooks of `tools` in that order.
    fn load(&self, tools: &[&str]) {
        let line = |tool: &&str| {
            let verb = match *tool {
                "berth" => "shell-init",
                "direnv" => "hook",
                _ => "activate",
            };
            match self.shell {
                "fish" => format!("{tool} {verb} fish | source\n"),
                shell => format!("eval \"$({tool} {verb} {shell})\"\n"),
            }
        };
        write(self.startup_file(), tools.iter().map(line).collect::<String>());
        // Without this directory, fish starts a long job that reads every manual page.
        write(self.machine.home.join(".local/share/fish/generated_completions/none"), "");
    }

    fn startup_file(&self) -> PathBuf {
        self.machine.home.join(match self.shell {
            "bash" => ".bashrc",
            "zsh" => ".zshrc",
            _ => ".config/fish/config.fish",
        })
    }

    /// What `show` prints in a directory. In a checkout, berth's port wins.
    fn expected(&self, directory: &str) -> String {
        let port = |slot| self.machine.port(1, slot, 0);
        match directory {
            "shop" => format!("{} none shop", port(0)),
            "first" => format!("{} 3001 shop", port(1)),
            "first/sub" => format!("{} 3002 shop", port(1)),
            "second" => format!("{} none shop", port(2)),
            "elsewhere" => "3003 3003 none".into(),
            _ => "3000 none none".into(),
        }
    }

    /// Types each line at a prompt of its own, and checks that the variables are then those of
    /// the directory beside it.
    fn walk(&self, start: &Path, steps: &[(String, &str)]) {
        write(&self.shown, "");
        let session = self.human.command(start, self.shell).arg("-i").at_terminal().spawn();
        for (index, (line, directory)) in steps.iter().enumerate() {
            session.type_text(&format!("{line}\nshow\n"));
            eventually("the shell's answer", || read(&self.shown).lines().count() > index);
            assert_eq!(
                read(&self.shown).lines().last().unwrap(),
                self.expected(directory),
                "at step {index}, `{line}`, with:\n{}\n{}",
                read(self.startup_file()),
                session.stderr(),
            );
        }
        session.stop();
    }
}

fn visit(directory: &str) -> (String, &str) {
    (format!("cd ~/{directory}"), directory)
}

fn variables_are_the_directory_s(shell: &str, tool: &str) {
    let machine = Machine::new();
    let scene = Scene::new(&machine, shell, tool);
    let tour = "first shop . shop first . first first/sub first second elsewhere first elsewhere \
                shop first/sub .";
    let tour: Vec<_> = tour.split(' ').map(visit).collect();
    let reload = format!("source {}", scene.startup_file().display());
    let nested_in = |directory| (format!("sh -c 'cd ~/{directory} && exec {shell} -i'"), directory);
    for order in [["berth", tool], [tool, "berth"]] {
        scene.load(&order);
        scene.walk(&machine.home, &tour);
        let from_inside = [
            ("true".into(), "first"),
            visit("."),
            ("cd ~/first; cd ~/shop; cd ~/first".into(), "first"),
            (reload.clone(), "first"),
            visit("."),
            visit("first"),
            nested_in("."),
            visit("shop"),
            nested_in("first"),
            nested_in("second"),
            visit("."),
            ("exit".into(), "first"),
            visit("."),
            // A nested shell has a process group of its own, and would outlive the test.
            ("exit".into(), "shop"),
            ("exit".into(), "first"),
        ];
        scene.walk(&machine.home.join("first"), &from_inside);
    }
}

#[test]
#[ignore = "needs direnv"]
fn variables_are_the_directory_s_with_direnv_in_bash() {
    variables_are_the_directory_s("bash", "direnv");
}

#[test]
#[ignore = "needs direnv and zsh"]
fn variables_are_the_directory_s_with_direnv_in_zsh() {
    variables_are_the_directory_s("zsh", "direnv");
}

#[test]
#[ignore = "needs direnv and fish"]
fn variables_are_the_directory_s_with_direnv_in_fish() {
    variables_are_the_directory_s("fish", "direnv");
}

#[test]
#[ignore = "needs mise"]
fn variables_are_the_directory_s_with_mise_in_bash() {
    variables_are_the_directory_s("bash", "mise");
}

#[test]
#[ignore = "needs mise and zsh"]
fn variables_are_the_directory_s_with_mise_in_zsh() {
    variables_are_the_directory_s("zsh", "mise");
}

#[test]
#[ignore = "needs mise and fish"]
fn variables_are_the_directory_s_with_mise_in_fish() {
    variables_are_the_directory_s("fish", "mise");
}

#[test]
#[ignore = "needs direnv and zsh"]
fn an_envrc_may_build_on_berth_env() {
    for shell in ["bash", "zsh"] {
        let machine = Machine::new();
        let scene = Scene::new(&machine, shell, "direnv");
        let first = machine.home.join("first");
        let offset = machine.port(1, 1, 4) - 3001;
        let envrc = format!("eval \"$(berth env)\"\nexport THEIRS=$((SMTP_PORT - {offset}))");
        write(first.join(".envrc"), envrc);
        scene.human.sh(&first, "direnv allow").ok();
        scene.load(&["direnv", "berth"]);
        scene.walk(&machine.home, &["first", ".", "shop", "first", "second", "."].map(visit));
    }
}
