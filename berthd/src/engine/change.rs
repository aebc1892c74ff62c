//! What a handler works on while it decides.

use berth_proto::{Name, Result};

use crate::domain::draft::Draft;
use crate::domain::identity::Caller;
use crate::domain::policy::edit::{self, Addition};
use crate::observe::looks::Looks;
use crate::store::policy_file::{Loaded, PolicyFile};

/// A draft, and the policy's new text if that is to change too.
pub(super) struct Change<'a> {
    pub draft: Draft<'a>,
    pub caller: Caller,
    pub loaded: Loaded,
    file: &'a PolicyFile,
    looks: &'a Looks,
    text: Option<String>,
}

impl<'a> Change<'a> {
    pub fn new(
        file: &'a PolicyFile,
        looks: &'a Looks,
        draft: Draft<'a>,
        caller: Caller,
        loaded: Loaded,
    ) -> Self {
        Self { draft, caller, loaded, file, looks, text: None }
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
        self.draft.policy = self.file.parse(&text, self.looks)?;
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
