//! Many worktrees: starting their servers together, what each costs the daemon, and a burst.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use berth_tests::write;

use crate::measures::{Bench, at_most, medians, row, time};
use crate::runs::Runs;

const FEW: usize = 20;
const MANY: usize = 200;
const NUMBERS: [u16; 4] = [9100, 9101, 9102, 9103];
const NODE_SERVER: &str =
    "require('http').createServer().listen(+process.argv[2], () => console.log('listening'))";
/// The daemon finishes its work on a start within this time.
const SETTLING: Duration = Duration::from_millis(400);

/// A process group, which is killed when this is dropped.
struct Group(Child);

impl Group {
    fn start(mut command: Command, directory: &Path) -> Self {
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        Self(
            command
                .current_dir(directory)
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    fn wait_for_lines(&mut self, count: usize) {
        let lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert_eq!(lines.take(count).map_while(Result::ok).count(), count);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.0.id().cast_signed());
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

struct Crowd<'a> {
    bench: &'a Bench,
    main: PathBuf,
    worktrees: Vec<PathBuf>,
}

impl<'a> Crowd<'a> {
    fn new(bench: &'a Bench, name: &str) -> Self {
        let machine = &bench.machine;
        let main = machine.repo(name);
        write(main.join("server.js"), NODE_SERVER);
        machine.commit(&main);
        machine.human().berth(&main, "project add").ok();
        let [web, api, docs, mail] = NUMBERS;
        let usual = format!(
            "usual = {{ {web} = 'web', {api} = 'api', {docs} = 'docs', {mail} = 'mail-ui' }}"
        );
        let policy = berth_tests::read(machine.policy());
        let (others, _) = policy.rsplit_once("usual = ").unwrap();
        write(machine.policy(), format!("{others}{usual}\n"));
        let worktrees =
            (0..MANY).map(|it| machine.worktree(&main, &format!("{name}-{it}"))).collect();
        Self { bench, main, worktrees }
    }

    /// Milliseconds until a server listens in every worktree.
    fn start_together(&self, line: impl Fn(usize) -> String) -> f64 {
        let started = Instant::now();
        let start = |(index, directory): (usize, &PathBuf)| {
            Group::start(self.bench.command(&line(index)), directory)
        };
        let mut servers = Vec::from_iter(self.worktrees.iter().enumerate().map(start));
        servers.iter_mut().for_each(|server| server.wait_for_lines(1));
        let elapsed = started.elapsed().as_secs_f64() * 1e3;
        drop(servers);
        std::thread::sleep(Duration::from_secs(4));
        elapsed
    }

    fn serve_four(&self, directory: &Path) -> Group {
        let script =
            NUMBERS.map(|number| format!("berth-puppet web serve {number} & ")).concat() + "wait";
        let mut command = self.bench.command("berth run -- sh -c");
        command.arg(script);
        let mut servers = Group::start(command, directory);
        servers.wait_for_lines(NUMBERS.len());
        // They print each request, and would stop once their pipe was full.
        let mut printed = servers.0.stdout.take().unwrap();
        std::thread::spawn(move || std::io::copy(&mut printed, &mut std::io::sink()));
        servers
    }

    /// The daemon's processor time so far, in milliseconds.
    fn busy(&self) -> f64 {
        let clock = nix::time::clock_getcpuclockid(self.bench.machine.daemon_pid().unwrap());
        Duration::from(clock.unwrap().now().unwrap()).as_secs_f64() * 1e3
    }

    /// Serves in worktrees until `count` do. Returns the daemon's time for one of the last starts,
    /// and the time of `check`.
    fn grow(&self, servers: &mut Vec<Group>, count: usize) -> [f64; 2] {
        const TIMED: usize = 7;
        servers.extend(
            self.worktrees[servers.len()..count - TIMED].iter().map(|it| self.serve_four(it)),
        );
        std::thread::sleep(Duration::from_secs(4));
        let [start] = medians(TIMED, |_| {
            let before = self.busy();
            servers.push(self.serve_four(&self.worktrees[servers.len()]));
            std::thread::sleep(SETTLING);
            [self.busy() - before]
        });
        let [check] =
            medians(15, |_| [time(&mut self.bench.command("berth check --json"), "\"ok\"")]);
        [start, check]
    }

    fn neighbour(&self) {
        let _own = self.serve_four(&self.main);
        let curl = || {
            time(
                self.bench
                    .command(&format!("curl -s 127.0.0.1:{}", NUMBERS[0]))
                    .current_dir(&self.main),
                "GET",
            )
        };
        let [usual] = medians(100, |_| [curl()]);
        let mut meanwhile = Vec::new();
        for _ in 0..10 {
            let line = format!("berth-puppet web burst 2000 {}", NUMBERS[0]);
            let mut burst = Group::start(self.bench.command(&line), &self.worktrees[0]);
            while burst.0.try_wait().unwrap().is_none() {
                meanwhile.push(curl());
            }
            let said = std::io::read_to_string(burst.0.stdout.take().unwrap()).unwrap();
            assert_eq!(said, format!("opened\n2000 {}\n", self.worktrees[0].display()));
        }
        let [meanwhile] = medians(meanwhile.len(), |index| [meanwhile[index]]);
        at_most(
            "`curl` beside a neighbour's 2,000 connections at once",
            meanwhile,
            ("its usual time", usual),
            3.0,
        );
    }
}

/// Each run has a machine of its own, so that its worktrees are new to berth.
pub fn starts() {
    let [without, first, again] = Runs::each(|_| {
        let bench = Bench::new();
        let crowd = Crowd::new(&bench, "together");
        let berth = |line| bench.machine.human().berth(&crowd.main, line).ok();
        let moved = |_| format!("berth run -- node server.js {}", NUMBERS[0]);
        // A daemon that watched these servers would slow them, and flatter the ratio.
        berth("daemon stop");
        let without = crowd.start_together(|index| format!("node server.js {}", 20_000 + index));
        berth("ls");
        [without, crowd.start_together(moved), crowd.start_together(moved)]
    });
    let without = ("that on distinct ports without berth", without);
    first.at_most("200 Node servers at once, in new worktrees", without, 1.5);
    again.at_most("the same again", without, 1.5);
}

pub fn growth(bench: &Bench) {
    let (crowd, mut servers) = (Crowd::new(bench, "growing"), Vec::new());
    let [few_start, few_check] = crowd.grow(&mut servers, FEW);
    crowd.neighbour();
    let [many_start, many_check] = crowd.grow(&mut servers, MANY);
    at_most(
        "the daemon's time for a start, beside 200 worktrees",
        many_start,
        ("that beside 20", few_start),
        2.0,
    );
    at_most("`check`, with 200 worktrees", many_check, ("that with 20", few_check), 10.0);

    std::thread::sleep(Duration::from_secs(5));
    let (before, watched) = (crowd.busy(), Duration::from_secs(65));
    std::thread::sleep(watched);
    let percent = (crowd.busy() - before) / 10.0 / watched.as_secs_f64();
    row(
        "the idle daemon, with 200 worktrees",
        format!("{percent:.2}% of a core"),
        "at most 0.5%".into(),
        percent <= 0.5,
    );
}
