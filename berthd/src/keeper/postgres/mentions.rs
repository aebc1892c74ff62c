//! Noticing statements about a database that is yet to be copied.
//!
//! `DROP DATABASE shop` and `TEMPLATE shop` are sent from another database, and must find what they
//! would find on the original. No SQL is parsed, since a false match only makes a copy early.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Some client has been shown a list that lacked the uncopied databases, and may now create one.
static WAS_LISTED: AtomicBool = AtomicBool::new(false);

pub struct Mentions {
    uncopied: Vec<String>,
    /// The last statement read `pg_database`, and its parameters may be still to come.
    is_seeking: bool,
}

impl Mentions {
    pub fn of(uncopied: Vec<String>) -> Self {
        Self { uncopied, is_seeking: false }
    }

    /// The databases that this piece of a client's stream is the first to name.
    pub fn in_piece(&mut self, said: &[u8]) -> Vec<String> {
        const BIND: u8 = b'B';
        let text = String::from_utf8_lossy(said).to_ascii_lowercase();
        let is_reading = text.contains("pg_database");
        self.is_seeking = is_reading || (self.is_seeking && said.first() == Some(&BIND));
        if !self.is_seeking && !text.contains("database") {
            return Vec::new();
        }
        let text = words(&text);
        let is_changing =
            ["create", "drop", "alter"].iter().any(|it| text.contains(&format!("{it} database ")));
        let is_named = |name: &mut String| {
            let name = words(&name.to_ascii_lowercase());
            let is_new =
                WAS_LISTED.load(Relaxed) && text.contains(&format!("create database{name}"));
            (self.is_seeking || is_changing) && text.contains(&name) && !is_new
        };
        let named = Vec::from_iter(self.uncopied.extract_if(.., is_named));
        if is_reading && named.is_empty() && !text.contains(" where datname ") {
            WAS_LISTED.store(true, Relaxed);
        }
        named
    }
}

/// The words of a text, with one space before and after each.
fn words(text: &str) -> String {
    let words = text.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it));
    words.filter(|it| !it.is_empty()).fold(" ".into(), |all, word| all + word + " ")
}
