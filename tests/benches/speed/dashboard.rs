//! The dashboard in Chromium, with 200 worktrees and 2,000 listening ports.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::time::Instant;

use berth_tests::Machine;
use berth_tests::browser::Browser;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::load::inheritable;
use crate::runs::Runs;

const WORKTREES: usize = 200;
/// Its first letters match every checkout, which is the most that a key can ask for.
const QUERY: &str = "feature/plat-1199";

/// Resolves, with the time since the navigation began, once the checkouts have been painted.
const PAINTED: &str = "new Promise((done) => {
    const look = () => document.querySelector('.checkout')
        ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})";

/// Notes the time from each key to the frame that shows its effect.
const TIME_KEYS: &str = "window.lags = []; addEventListener('keydown', ({ timeStamp }) => {
    requestAnimationFrame(() => setTimeout(() => lags.push(performance.now() - timeStamp)));
}, true)";

fn branch(index: usize) -> String {
    format!("feature/PLAT-1{index:03}-migrate-the-checkout-service-to-the-new-gateway")
}

pub fn run() {
    let machine = Machine::without_policy();
    let (human, shop) = (machine.human(), machine.project("shop"));
    // Each worktree's ports are held by a `cat` of this pipe, which ends when the benchmark does.
    let (reader, lifeline) = std::io::pipe().unwrap();
    let serve = |index| {
        let path = machine.home.join(format!("worktrees/{index}"));
        machine.git(&shop, &format!("worktree add -q -b {} {}", branch(index), path.display()));
        let listen = |it: &Value| -> OwnedFd {
            inheritable(TcpListener::bind(format!("127.0.0.1:{}", it["port"])).unwrap()).into()
        };
        let roles = human.berth(&path, "env").json()["ports"].take();
        let _sockets: Vec<_> = roles.as_array().unwrap().iter().map(listen).collect();
        Command::new("cat").current_dir(path).stdin(reader.try_clone().unwrap()).spawn().unwrap()
    };
    let servers: Vec<Child> = (0..WORKTREES).map(serve).collect();
    let ui = human.berth(&shop, "ui").spawn();
    ui.wait_for_output("serving");
    let mut page = Browser::open(&machine, ui.stdout().trim());
    page.step(json!(["resize", 1440, 900]));
    // The machine may have other listeners too.
    let tab = r##"document.querySelector("#tabs a[href='#ports']")"##;
    page.until(&format!(r"{tab}?.textContent.replace(/\D/g, '') > 2000"));

    let [load, typical, slowest] = Runs::each(|_| load_and_type(&mut page));
    load.within("the dashboard's first page", 0, " ms", 1000.0);
    typical.within("a key in its search: the median", 0, " ms", 100.0);
    slowest.within("a key in its search: the slowest", 0, " ms", 200.0);

    let [switch, daemon, server] = Runs::each(|run| {
        page.see("#link", "Live");
        machine.git(&shop, &format!("switch --quiet --create run-{run}"));
        let switch = seconds_until(&mut page, ".name", &format!("run-{run}"));
        let daemon = silence(&mut page, machine.daemon_pid().unwrap());
        [switch, daemon, silence(&mut page, Pid::from_raw(ui.pid))]
    });
    switch.within("it shows a branch switch", 1, " s", 3.0);
    daemon.within("it says that the daemon is suspended", 1, " s", 5.0);
    server.within("it says that `berth ui` is suspended", 1, " s", 5.0);

    drop(lifeline);
    servers.into_iter().for_each(|mut it| drop(it.wait()));
}

fn load_and_type(page: &mut Browser) -> [f64; 3] {
    page.step(json!(["reload"]));
    let load = page.evaluate(PAINTED).as_f64().unwrap();
    page.click("#search");
    page.evaluate(TIME_KEYS);
    for (typed, key) in QUERY.chars().enumerate() {
        page.press(&key.to_string());
        page.until(&format!("lags.length > {typed}"));
    }
    page.see(".checkout:only-child", branch(WORKTREES - 1));
    let mut lags: Vec<f64> = serde_json::from_value(page.evaluate("lags")).unwrap();
    lags.sort_by(f64::total_cmp);
    page.press("Escape");
    [load, lags[lags.len() / 2], lags[lags.len() - 1]]
}

/// How long the page goes on saying that it is live once a process is suspended.
fn silence(page: &mut Browser, process: Pid) -> f64 {
    kill(process, Signal::SIGSTOP).unwrap();
    let seconds = seconds_until(page, "#link", "Disconnected");
    kill(process, Signal::SIGCONT).unwrap();
    page.see("#link", "Live");
    seconds
}

fn seconds_until(page: &mut Browser, selector: &str, text: &str) -> f64 {
    let started = Instant::now();
    page.until(&format!("document.querySelector('{selector}').textContent == '{text}'"));
    started.elapsed().as_secs_f64()
}
