//! One application in three checkouts, and a user who types the same commands in each.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use berth_tests::browser::Browser;
use berth_tests::{Actor, Child, Machine, Outcome, eventually, read, write};
use serde_json::json;

use crate::applications::Application;
use crate::install;

/// Each checkout's name, which is also the word that marks its pages, rows and jobs. The first
/// checkout is the main one.
pub const MARKS: [&str; 3] = ["quince", "rhubarb", "saffron"];

const FREE: &str = "berth free --checkout .";

/// Something of each checkout, in the order of [`MARKS`].
pub type Each<T = String> = [T; 3];

pub struct Trial<'a> {
    machine: &'a Machine,
    user: Actor<'a>,
    checkouts: Each<PathBuf>,
    transcript: File,
    started: Instant,
    /// The URLs that `berth run --detach` has printed.
    printed: RefCell<String>,
    manual_steps: RefCell<Vec<String>>,
}

impl<'a> Trial<'a> {
    /// Commits the generated application, and adds two worktrees. As in any new worktree, the
    /// files that git ignores are missing there.
    pub fn new(machine: &'a Machine, application: &Application) -> Self {
        let variables = install::environment(application, &machine.environment()["PATH"]);
        let user = variables.into_iter().fold(machine.human(), |it, (name, to)| it.with(name, to));
        // berth is to work with no settings.
        std::fs::remove_file(machine.policy()).unwrap();
        let (main, generated) = (machine.repo(MARKS[0]), install::directory(application));
        user.command(&main, "cp").arg("-a").arg(generated.join("shop/.")).arg(".").ok();
        machine.commit(&main);
        let [second, third] = [MARKS[1], MARKS[2]].map(|name| machine.worktree(&main, name));
        Self {
            machine,
            user,
            checkouts: [main, second, third],
            transcript: File::create(install::transcript(application)).unwrap(),
            started: Instant::now(),
            printed: RefCell::default(),
            manual_steps: RefCell::default(),
        }
    }

    /// Makes the branches differ: on each, its mark takes the place of a text in a file.
    pub fn mark(&self, file: &str, text: &str) {
        for (checkout, mark) in self.checkouts.iter().zip(MARKS) {
            let before = read(checkout.join(file));
            assert!(before.contains(text), "{file} does not have {text:?}");
            write(checkout.join(file), before.replace(text, mark));
            self.machine.commit(checkout);
        }
    }

    /// Types a line in all checkouts at once, with `$MARK` set, and returns what it printed.
    #[track_caller]
    pub fn each(&self, line: &str) -> Each {
        println!("   all$ {line}");
        let outputs = self.at_once(line).map(|outcome| outcome.expect(0).stdout);
        if line.contains("--detach") {
            self.printed.borrow_mut().push_str(&outputs.concat());
        }
        outputs
    }

    /// Types a line in one checkout.
    #[track_caller]
    pub fn only(&self, index: usize, line: &str) -> String {
        println!("   {}$ {line}", MARKS[index]);
        self.record(index, line, self.spawn(index, line)).expect(0).stdout
    }

    /// Runs a line that is only there to observe, in all checkouts at once. It may fail.
    pub fn at_once(&self, line: &str) -> Each<Outcome> {
        let running = [0, 1, 2].map(|index| (index, self.spawn(index, line)));
        running.map(|(index, child)| self.record(index, line, child))
    }

    fn spawn(&self, index: usize, line: &str) -> Child {
        let shell = self.user.sh(&self.checkouts[index], line).env("MARK", MARKS[index]);
        shell.at_terminal().spawn()
    }

    fn record(&self, index: usize, line: &str, child: Child) -> Outcome {
        let outcome = child.wait();
        let Outcome { code, stdout, stderr } = &outcome;
        let end = format!("[exit code {code}, at {} s]", self.started.elapsed().as_secs());
        writeln!(&self.transcript, "{}$ {line}\n{stderr}{stdout}{end}", MARKS[index]).unwrap();
        outcome
    }

    /// Notes something that the user did only for berth's sake, and that the README does not show.
    pub fn manual_step(&self, step: String) {
        self.manual_steps.borrow_mut().push(step);
    }

    /// Each checkout's URL for a number. Asking for one that was not printed is a manual step.
    #[track_caller]
    pub fn urls(&self, number: u16) -> Each {
        let wait = format!("berth wait {number} --timeout 240 --json");
        let urls = self.at_once(&wait).map(|outcome| outcome.expect(0).json()["port"].take());
        let urls = urls.map(|port| format!("http://localhost:{port}"));
        if !urls.iter().all(|url| self.printed.borrow().contains(url)) {
            self.manual_step(format!("`berth wait {number}`, for a URL that was not printed"));
        }
        urls
    }

    /// One Chromium, with a tab for each checkout.
    pub fn browse(&self, urls: &Each, path: &str) -> Tabs {
        // A development server compiles a page when it is first asked for it.
        for url in urls {
            let curl = self.user.command(&self.machine.home, "curl");
            curl.args("--fail --silent --show-error --location").arg(format!("{url}{path}")).ok();
        }
        let mut browser = Browser::open(self.machine, &format!("{}{path}", urls[0]));
        for url in &urls[1..] {
            browser.step(json!(["openTab", format!("{url}{path}")]));
        }
        Tabs(browser)
    }

    /// Requires that each checkout saw its own mark, and neither of the others.
    #[track_caller]
    pub fn check(&self, what: &str, seen: &Each) {
        for (own, text) in MARKS.into_iter().zip(seen) {
            let others =
                Vec::from_iter(MARKS.iter().filter(|it| **it != own && text.contains(*it)));
            assert!(others.is_empty(), "CROSSED: {what}: {own} saw {others:?} in:\n{text}");
            assert!(text.contains(own), "{what}: {own} did not see its own mark in:\n{text}");
        }
        println!("   own: {what}");
    }

    /// Checks that the URL in the application's own files takes a browser to the checkout in focus.
    /// The marks are in `selector`.
    #[track_caller]
    pub fn check_focus(&self, tabs: &mut Tabs, url: &str, selector: &str) {
        let seen = tabs.each(|browser, mark| {
            let index = MARKS.iter().position(|it| *it == mark).unwrap();
            self.record(index, "berth focus", self.spawn(index, "berth focus")).expect(0);
            browser.step(json!(["goTo", url]));
            marked_text(browser, selector)
        });
        self.check(&format!("the browser at {url}, after `berth focus`"), &seen);
    }

    /// Stops one worktree, checks that only its `number` has gone, and gives the verdict.
    #[track_caller]
    pub fn finish(self, number: u16) {
        self.finish_with(FREE, number);
    }

    /// Like [`Trial::finish`], for an application that has its own way to stop.
    #[track_caller]
    pub fn finish_with(self, stop: &str, number: u16) {
        let curl = format!("berth run -- curl --silent --output /dev/null localhost:{number}");
        let answers = || self.at_once(&curl).map(|outcome| outcome.code == 0);
        assert_eq!(answers(), [true; 3], "who is answered on {number}");
        self.only(1, stop);
        eventually("a server to stop", || answers().contains(&false));
        assert_eq!(answers(), [true, false, true], "CROSSED: who is still answered on {number}");
        println!("   own: stopping, after which {number} answers in the other two checkouts");

        self.at_once(FREE);
        let steps = self.manual_steps.borrow().join("; ");
        println!("   manual steps: {}", if steps.is_empty() { "none" } else { &steps });
        println!("   crossed: nothing");
    }
}

impl Drop for Trial<'_> {
    /// The machine's home is about to go, so the transcript keeps what would explain a failure.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.at_once("berth logs; berth check");
        }
    }
}

/// A browser with a tab for each checkout.
pub struct Tabs(Browser);

impl Tabs {
    /// Does something in each tab in turn, with that checkout's mark.
    pub fn each<T>(&mut self, mut act: impl FnMut(&mut Browser, &str) -> T) -> Each<T> {
        [0, 1, 2].map(|index| {
            self.0.step(json!(["showTab", index]));
            act(&mut self.0, MARKS[index])
        })
    }

    /// The text in `selector` on each tab, once it has any checkout's mark.
    pub fn texts(&mut self, selector: &str) -> Each {
        self.each(|browser, _| marked_text(browser, selector))
    }

    /// Goes to a path of each tab's own site.
    pub fn go_to(&mut self, path: &str) {
        self.each(|browser, _| {
            let origin = browser.evaluate("location.origin");
            browser.step(json!(["goTo", format!("{}{path}", origin.as_str().unwrap())]));
        });
    }
}

fn marked_text(browser: &mut Browser, selector: &str) -> String {
    browser.see(&format!("{selector} >> text=/{}/", MARKS.join("|")), "");
    browser.texts(selector).join("\n")
}
