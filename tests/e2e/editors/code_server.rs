//! Real code-server with the packaged extension, and its windows in real Chromium.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use berth_tests::{Actor, Child, Machine, read, wait_for, workspace, write};
use serde_json::{Value, json};

pub const STATUS: &str = "[id='berth.berth.status']";
pub const ROW: &str = ".sidebar .monaco-list-row";
pub const TERMINAL: &str = ".terminal-wrapper.active .xterm-rows";
/// The key for the explorer's "Open in Integrated Terminal".
pub const IN_TERMINAL: &str = "F7";
const PROMPT: &str = "ready>";

static PACKAGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = workspace().join("editors/vscode");
    let mut npm = std::process::Command::new("npm");
    let output = npm.args(["run", "package"]).current_dir(&source).output().unwrap();
    assert!(output.status.success(), "run .ci/programs/editors first: {output:?}");
    source.join("berth.vsix")
});

pub struct CodeServer<'a> {
    machine: &'a Machine,
    browser: RefCell<BufReader<UnixStream>>,
    windows: Cell<usize>,
    _server: Child,
}

impl<'a> CodeServer<'a> {
    /// Starts it with `user`'s environment. The test must be in a private network, so that nothing
    /// can be reached even if a setting below stops working.
    pub fn start(machine: &'a Machine, user: &Actor) -> Self {
        let settings = json!({
            "telemetry.telemetryLevel": "off",
            "update.mode": "none",
            "extensions.autoCheckUpdates": false,
            "extensions.autoUpdate": false,
            "workbench.enableExperiments": false,
            "workbench.startupEditor": "none",
            "workbench.secondarySideBar.defaultVisibility": "hidden",
            "chat.disableAIFeatures": true,
            "git.enabled": false,
            "remote.autoForwardPorts": false,
            "terminal.integrated.defaultProfile.linux": "bash",
            // Only this way is a terminal's text in the document.
            "terminal.integrated.gpuAcceleration": "off",
            "terminal.integrated.localEchoEnabled": "off",
        });
        let home = &machine.home;
        let keys = json!([{"key": IN_TERMINAL, "command": "openInIntegratedTerminal"}]);
        let config = home.join(".local/share/code-server/User");
        write(config.join("settings.json"), settings.to_string());
        write(config.join("keybindings.json"), keys.to_string());
        write(home.join(".bashrc"), format!("PS1='[$PORT] {PROMPT} '"));
        // The editor takes its variables from a login shell, and Debian's sets `PATH` anew.
        write(
            home.join(".profile"),
            format!("PATH='{}'", user.sh(home, "printf %s \"$PATH\"").ok()),
        );
        let prefix = workspace().join("target/tools/editors");
        let code_server = || {
            let program = prefix.join("share/code-server/out/node/entry.js");
            let command = user.command(home, prefix.join("bin/node")).arg(program);
            command
                .env("EXTENSIONS_GALLERY", "{}")
                .args("--disable-telemetry --disable-update-check")
        };
        code_server().arg("--install-extension").arg(&*PACKAGE).ok();
        let address = format!("127.0.0.1:{}", machine.spare_port(99));
        let flags = "--auth none --disable-workspace-trust --bind-addr";
        let server = code_server().args(flags).arg(address).spawn();

        let (script, socket) =
            (workspace().join("tests/e2e/editors/workbench.mjs"), machine.scratch("io"));
        let person = machine.human();
        person.command(home, "node").arg(script).arg(&socket).spawn().wait_for_output("ready");
        server.wait_for_output("HTTP server listening");
        let browser = RefCell::new(BufReader::new(UnixStream::connect(socket).unwrap()));
        Self { machine, browser, windows: Cell::new(0), _server: server }
    }

    pub fn open(&self, folder: &Path) -> Window<'_> {
        let window = Window { editor: self, number: self.windows.replace(self.windows.get() + 1) };
        let port = self.machine.spare_port(99);
        window
            .step("goto", json!([format!("http://127.0.0.1:{port}/?folder={}", folder.display())]));
        window
    }
}

/// The steps of workbench.mjs, in one tab.
pub struct Window<'a> {
    editor: &'a CodeServer<'a>,
    number: usize,
}

impl Window<'_> {
    #[track_caller]
    pub fn step(&self, name: &str, arguments: Value) -> Value {
        let mut step = vec![json!(self.number), json!(name)];
        step.extend(arguments.as_array().unwrap().clone());
        let (mut browser, mut line) = (self.editor.browser.borrow_mut(), String::new());
        writeln!(browser.get_mut(), "{}", json!(step)).unwrap();
        browser.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert!(
            answer["error"].is_null(),
            "{name} {arguments}: {}",
            answer["error"].as_str().unwrap()
        );
        answer["value"].take()
    }

    #[track_caller]
    pub fn see(&self, selector: &str, text: impl ToString) {
        self.step("see", json!([selector, text.to_string()]));
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.step("click", json!([selector, text]));
    }

    pub fn status(&self) -> String {
        self.step("texts", json!([STATUS]))[0].as_str().unwrap().trim().into()
    }

    /// Clicks one of the buttons that a row of the view shows under the pointer.
    #[track_caller]
    pub fn act(&self, row: &str, button: &str) {
        let button = format!("{ROW}:hover .action-label[aria-label='{button}']");
        self.step("point", json!([ROW, row, button, "", true]));
    }

    /// Waits until the tooltip of something has this text.
    #[track_caller]
    pub fn see_tooltip(&self, selector: &str, of: &str, text: &str) {
        self.step("point", json!([selector, of, ".monaco-hover", text, false]));
    }

    /// Saves a screenshot, if `BERTH_PICTURES` names a directory.
    pub fn picture(&self, name: &str) {
        if let Ok(directory) = std::env::var("BERTH_PICTURES") {
            self.step("picture", json!([format!("{directory}/{name}.png")]));
        }
    }

    /// Types a line into the terminal, which must be a new one.
    pub fn enter(&self, line: &str) {
        self.see(TERMINAL, PROMPT);
        self.click(".terminal-wrapper.active .xterm", "");
        self.step("type", json!([format!("{line}\n")]));
    }

    /// The variables of the only terminal, which is then closed.
    pub fn terminal_variables(&self) -> BTreeMap<String, String> {
        let file = self.editor.machine.scratch("env");
        self.enter(&format!("env -0 >{0}.part; mv {0}.part {0}; exit", file.display()));
        let text = wait_for("the terminal's variables", || file.exists().then(|| read(&file)));
        self.wait_for_no_terminal();
        let pairs = text.split('\0').filter_map(|it| it.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub fn wait_for_no_terminal(&self) {
        berth_tests::eventually("the terminal to close", || {
            self.step("texts", json!([".terminal-wrapper"])) == json!([])
        });
    }
}
