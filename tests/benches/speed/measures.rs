//! The measures, and their targets.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use berth_tests::{Machine, bin_dir, raise_descriptor_limit, write};

use crate::load::{self, Load};
use crate::runs::{RUNS, Runs};
use crate::{daemon, dashboard, isolation, library, strain};

/// How many rounds each of a measure's runs has.
const ROUNDS: usize = 40;
const SLOW_ROUNDS: usize = 5;

pub struct Bench {
    pub machine: Machine,
    pub shop: PathBuf,
}

/// Milliseconds, from starting a process to reaping it.
pub fn time(command: &mut Command, expected: &str) -> f64 {
    let started = Instant::now();
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let elapsed = started.elapsed().as_secs_f64() * 1e3;
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && stdout.contains(expected), "{command:?} gave {output:?}");
    elapsed
}

/// The median of each of several measures, taken in turn so that all meet the same noise.
pub fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut(usize) -> [f64; N],
) -> [f64; N] {
    let samples: Vec<[f64; N]> = (0..rounds).map(&mut round).collect();
    std::array::from_fn(|index| {
        let mut column: Vec<f64> = samples.iter().map(|sample| sample[index]).collect();
        column.sort_by(f64::total_cmp);
        column[rounds / 2]
    })
}

pub fn row(measure: &str, result: String, target: String, is_met: bool) {
    println!("| {measure} | {result} | {target} | {} |", if is_met { "met" } else { "**missed**" });
}

pub fn at_most(measure: &str, ours: f64, (name, other): (&str, f64), target: f64) {
    let result = format!("{ours:.2} ms: {:.2} of {name} ({other:.2} ms)", ours / other);
    row(measure, result, format!("at most {target}"), ours / other <= target);
}

impl Bench {
    pub fn new() -> Self {
        let machine = Machine::without_policy();
        let shop = machine.project("shop");
        // The load's servers run in the project, so that each has a checkout to be found.
        std::env::set_current_dir(&shop).unwrap();
        Self { machine, shop }
    }

    /// Another daemon with a fresh store, for the same project.
    pub fn beside(&self) -> Self {
        let other = Self { machine: Machine::without_policy(), shop: self.shop.clone() };
        other.machine.human().berth(&other.shop, "project add").ok();
        other.check();
        other
    }

    /// Found beforehand, so that no program's time includes a search of `PATH`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let name = words.next().unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let mut directories =
            [bin_dir().to_owned()].into_iter().chain(std::env::split_paths(&path));
        let program = directories.find_map(|it| Some(it.join(name)).filter(|it| it.is_file()));
        let mut command = Command::new(program.unwrap_or_else(|| panic!("{name} is not on PATH")));
        command.args(words).current_dir(&self.shop).env_clear().envs(self.machine.environment());
        command
    }

    fn who(&self, port: u16, pid: u32) -> f64 {
        time(&mut self.command(&format!("berth who {port} --json")), &format!("\"pid\": {pid}"))
    }

    fn lsof(&self, port: u16) -> f64 {
        time(&mut self.command(&format!("lsof -nP -iTCP:{port} -sTCP:LISTEN")), "LISTEN")
    }

    pub fn check(&self) -> f64 {
        time(&mut self.command("berth check --json"), "\"cat\"")
    }

    /// A session that berth has not heard of, as each real start is.
    fn session_start(&self, agent: u32) -> f64 {
        let (input, id) = (self.machine.scratch("json"), format!("session-{agent}"));
        let payload = serde_json::json!({"session_id": id, "cwd": self.shop, "hook_event_name": "SessionStart", "source": "startup"});
        write(&input, payload.to_string());
        let mut hook = self.command("berth context");
        hook.env("CLAUDECODE", "1")
            .env("CLAUDE_CODE_SESSION_ID", id)
            .env("CLAUDE_PID", agent.to_string());
        hook.env("CLAUDE_ENV_FILE", self.machine.scratch("sh"));
        time(hook.stdin(std::fs::File::open(input).unwrap()), "11000")
    }

    fn commands(&self, load: &Load) {
        let (port, pid) = middle(load);
        let [who, env, hook, claim, ss] = Runs::of(ROUNDS, |round| {
            let times = [
                self.who(port, pid),
                time(&mut self.command("berth env"), "PORT=11000"),
                self.session_start(load.processes[round].id()),
                time(&mut self.command("berth claim --dynamic 1"), "6"),
                time(&mut self.command(&format!("ss -Hltn sport = :{port}")), "LISTEN"),
            ];
            time(&mut self.command("berth release --all"), "Released");
            times
        });
        who.at_most("`who PORT --json`", ("`ss`", ss), 0.7);
        env.at_most("`env`", ("`ss`", ss), 0.7);
        hook.at_most("the session-start hook", ("`ss`", ss), 0.8);
        claim.at_most("`claim --dynamic 1`", ("`ss`", ss), 1.5);
    }

    fn against_lsof(&self, load: &Load) {
        let (port, pid) = middle(load);
        let [who, lsof, check, lsof_all, new_server, new_socket] = Runs::of(SLOW_ROUNDS, |round| {
            let spare = self.machine.spare_port(round as u16);
            let mut server = self.command(&format!("berth-puppet serve {spare}"));
            let mut server = server.stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(server.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
            let new_server = self.who(spare, server.id());
            server.kill().and_then(|()| server.wait()).unwrap();
            // This process is older than all of the load, so it is the last to be searched.
            let socket = load::listen(spare);
            let new_socket = self.who(socket.local_addr().unwrap().port(), std::process::id());
            drop(socket);
            let all = time(&mut self.command("lsof -nP -iTCP -sTCP:LISTEN"), "LISTEN");
            [self.who(port, pid), self.lsof(port), self.check(), all, new_server, new_socket]
        });
        who.faster("`who PORT --json`", lsof, 150.0);
        check.faster("`check --json`", lsof_all, 75.0);
        new_server.faster("first `who`, new server", lsof, 20.0);
        new_socket.faster("first `who`, old process's new socket", lsof, 2.0);
    }

    fn editors(&self, load: &Load) {
        let (port, pid) = middle(load);
        let paced = || {
            Runs::of(ROUNDS, |_| {
                std::thread::sleep(Duration::from_millis(37));
                [self.who(port, pid)]
            })
        };
        let [alone] = paced();
        let ([polled], unchanged, polls) = daemon::while_polled(&self.machine, paced);
        polled.at_most("`who` while 50 editors poll", ("`who` alone", alone), 1.2);
        row(
            "their polls",
            format!("{unchanged} of {polls} got 304"),
            "all".into(),
            unchanged == polls,
        );
    }

    /// Watches one daemon for each run, all at the same time.
    fn idle(&self, load: &Load) {
        let others: [Self; RUNS - 1] = std::array::from_fn(|_| self.beside());
        for bench in &others {
            medians(ROUNDS, |_| bench.who_and_claim(load));
        }
        let all = [self].into_iter().chain(&others);
        let watched: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = all.map(|it| scope.spawn(|| daemon::idle(&it.machine))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let [processor, memory] =
            Runs::each(|run| [watched[run].percent_of_core, watched[run].resident_megabytes]);
        processor.within("idle daemon: processor", 3, "% of a core", 0.1);
        memory.within("idle daemon: memory", 1, " MB", 15.0);
        let written: usize = watched.iter().map(|it| it.files_written).sum();
        row("idle daemon: disk", format!("{written} files written"), "none".into(), written == 0);
    }

    pub fn who_and_claim(&self, load: &Load) -> [f64; 2] {
        let (port, pid) = middle(load);
        let times = [self.who(port, pid), time(&mut self.command("berth claim --dynamic 1"), "6")];
        time(&mut self.command("berth release --all"), "Released");
        times
    }

    fn who_and_check(&self, load: &Load) -> [Runs; 2] {
        let (port, pid) = middle(load);
        self.check();
        let [who] = Runs::of(ROUNDS, |_| [self.who(port, pid)]);
        let [check] = Runs::of(2 * SLOW_ROUNDS, |_| [self.check()]);
        [who, check]
    }
}

/// A port in the middle of the load, and its holder.
fn middle(load: &Load) -> (u16, u32) {
    let index = load.ports.len() / 2;
    (load.ports[index], load.processes[5 * index].id())
}

pub fn run() {
    let parts: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    raise_descriptor_limit();
    let bench = Bench::new();
    let load = Load::start(1);
    bench.check();

    println!("{}\n\n| Measure | Result | Target | |\n|---|---|---|---|", daemon::hardware());
    if wanted("lsof") {
        bench.against_lsof(&load);
    }
    if wanted("commands") {
        bench.commands(&load);
    }
    if wanted("editors") {
        bench.editors(&load);
    }
    if wanted("idle") {
        bench.idle(&load);
    }
    if wanted("sessions") {
        strain::sessions(&bench, &load);
    }
    if wanted("huge") {
        strain::huge_file(&bench, &load);
    }
    if wanted("library") {
        library::run(&bench);
    }
    if wanted("filter") {
        crate::filter::run(&bench);
    }
    if wanted("isolation") {
        isolation::run(&bench);
    }
    // The sessions that were started above would slow both sides, and flatter the ratio.
    drop((load, bench));
    if wanted("scale") {
        let bench = Bench::new();
        let [who, check] = bench.who_and_check(&Load::start(1));
        let [heavy_who, heavy_check] = bench.who_and_check(&Load::start(10));
        heavy_who.at_most("`who` at ten times the load", ("its usual time", who), 2.0);
        heavy_check.at_most("`check` at ten times the load", ("its usual time", check), 10.0);
    }
    // It needs root and real servers, so it runs only when it is named.
    if parts.iter().any(|it| it == "data") {
        std::env::set_current_dir("/").unwrap();
        crate::data::run();
    }
    if wanted("starts") {
        crate::crowd::starts();
    }
    if wanted("growth") {
        crate::crowd::growth(&Bench::new());
    }
    if wanted("dashboard") {
        std::env::set_current_dir("/").unwrap();
        dashboard::run();
    }
}
