//! What a handler works on while it holds the store.

use std::sync::Arc;

use berth_proto::{Name, Result};

use super::Engine;
use crate::domain::draft::Draft;
use crate::domain::identity::Caller;
use crate::domain::policy::edit::{self, Addition};
use crate::store::policy_file::Loaded;

/// A draft, and the policy's new text if that is to change too.
pub(super) struct Change<'a> {
    pub draft: Draft<'a>,
    pub caller: Caller,
    pub loaded: Loaded,
    engine: &'a Engine,
    text: Option<String>,
}

impl<'a> Change<'a> {
    pub fn new(engine: &'a Engine, draft: Draft<'a>, caller: Caller, loaded: Loaded) -> Self {
        Self { draft, caller, loaded, engine, text: None }
    }

    /// Adds to a project's table. The rest of the change is decided under the new policy.
    pub fn add_to_policy(&mut self, project: &Name, addition: &Addition) -> Result<()> {
        self.loaded.require_sound()?;
        if *addition == Addition::default() {
            return Ok(());
        }
        let text = self.text.as_deref().or(self.loaded.text());
        let text = text.map_or_else(|| edit::spelled_out(&self.draft.policy), Into::into);
        self.replace_policy(edit::add(&text, project, addition)?)
    }

    pub fn replace_policy(&mut self, text: String) -> Result<()> {
        self.draft.policy = Arc::new(self.engine.policy.parse(&text)?);
        self.text = Some(text);
        Ok(())
    }

    pub fn policy_text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    pub fn edits_policy(&self) -> bool {
        self.text.is_some()
    }
}
