//! What the daemon costs when idle, and when editors poll it.

use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use berth_tests::{Machine, SetOnDrop, files_under, http, read, resident_bytes};

const IDLE_TIME: Duration = Duration::from_secs(65);
/// By then the scouts of the last requests have exited.
const SETTLING_TIME: Duration = Duration::from_secs(12);
const EDITORS: u32 = 50;

pub struct Idle {
    pub percent_of_core: f64,
    pub resident_megabytes: f64,
    pub files_written: usize,
}

/// Watches for longer than the daemon's housekeeping interval.
pub fn idle(machine: &Machine) -> Idle {
    let pid = machine.daemon_pid().unwrap();
    let clock = nix::time::clock_getcpuclockid(pid).unwrap();
    // The time of its scouts counts too. It is added, in hundredths of a second, as each exits.
    let scouts = || {
        let stat = read(format!("/proc/{pid}/stat"));
        let fields = stat.rsplit(") ").next().unwrap().split(' ');
        Duration::from_millis(
            10 * fields.skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum::<u64>(),
        )
    };
    let busy = || Duration::from(clock.now().unwrap()) + scouts();
    let stamps = || -> Vec<_> {
        let stamp = |path: std::path::PathBuf| (path.metadata().unwrap().modified().unwrap(), path);
        files_under(&machine.state()).into_iter().map(stamp).collect()
    };
    thread::sleep(SETTLING_TIME);
    let (before, files) = (busy(), stamps());
    thread::sleep(IDLE_TIME);
    Idle {
        percent_of_core: 100.0 * (busy() - before).div_duration_f64(IDLE_TIME),
        resident_megabytes: resident_bytes(pid) as f64 / 1e6,
        files_written: stamps().iter().filter(|stamp| !files.contains(stamp)).count(),
    }
}

/// Runs `measure` while editors poll once a second. Returns its result, and how many of how
/// many conditional requests got a 304.
pub fn while_polled<T>(machine: &Machine, measure: impl FnOnce() -> T) -> (T, usize, usize) {
    let (done, unchanged, polls) =
        (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let get = |headers: &str| {
        let request = format!("GET /v1/report{headers}");
        http::exchange(UnixStream::connect(machine.socket()).unwrap(), &request, b"")
    };
    let tag = get("").header("etag").unwrap().to_owned();
    let poll = |editor: u32| {
        let mut next = Instant::now() + Duration::from_secs(1) * editor / EDITORS;
        while !done.load(Ordering::Relaxed) {
            thread::sleep(next.saturating_duration_since(Instant::now()));
            let status = get(&format!("\nIf-None-Match: {tag}")).status;
            unchanged.fetch_add(usize::from(status == 304), Ordering::Relaxed);
            polls.fetch_add(1, Ordering::Relaxed);
            next += Duration::from_secs(1);
        }
    };
    let result = thread::scope(|scope| {
        (0..EDITORS).for_each(|editor| drop(scope.spawn(move || poll(editor))));
        let _done = SetOnDrop(&done);
        measure()
    });
    (result, unchanged.into_inner(), polls.into_inner())
}

pub fn hardware() -> String {
    let info = read("/proc/cpuinfo");
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    let cores = thread::available_parallelism().unwrap();
    let kernel = read("/proc/sys/kernel/osrelease");
    format!("{cores} cores of {}, Linux {}", model.unwrap_or("an unknown processor"), kernel.trim())
}
