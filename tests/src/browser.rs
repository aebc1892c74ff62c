//! A page in a real Chromium.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::{Machine, eventually, node_modules};

/// The steps of tests/node/browser.js.
pub struct Browser(BufReader<UnixStream>);

impl Browser {
    pub fn open(machine: &Machine, url: &str) -> Self {
        let (script, socket) = (node_modules().with_file_name("browser.js"), machine.scratch("io"));
        let user = machine.human();
        let node = user.command(&machine.home, "node").arg(script).arg(url).arg(&socket).spawn();
        node.wait_for_output("ready");
        Self(BufReader::new(UnixStream::connect(socket).unwrap()))
    }

    #[track_caller]
    pub fn step(&mut self, step: Value) -> Value {
        writeln!(self.0.get_mut(), "{step}").unwrap();
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert!(answer["error"].is_null(), "{step}: {}", answer["error"]);
        answer["value"].take()
    }

    #[track_caller]
    pub fn see(&mut self, selector: &str, text: impl ToString) {
        self.step(json!(["see", selector, text.to_string()]));
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.step(json!(["click", selector]));
    }

    /// The text of each element that matches a CSS selector.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({})].map((it) => it.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    /// Waits until an expression is true on the page.
    #[track_caller]
    pub fn until(&mut self, expression: &str) {
        eventually(expression, || self.evaluate(expression) == true);
    }

    #[track_caller]
    pub fn press(&mut self, key: &str) {
        self.step(json!(["press", key]));
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.step(json!(["evaluate", expression]))
    }
}
