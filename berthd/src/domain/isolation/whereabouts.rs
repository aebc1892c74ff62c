//! Which checkout a directory or a listener is in.

use std::path::Path;

use berth_programs::kinds::is_never_moved;

use crate::domain::facts::Listener;
use crate::domain::registry::Checkout;
use crate::domain::world::World;

impl World<'_> {
    /// The registered checkout that a directory is in. `found` is the checkout that git knows
    /// there. One that git has lost, or that was deleted, is still known by its path.
    pub fn checkout_around(&self, directory: &Path, found: Option<&Checkout>) -> Option<Checkout> {
        if let Some(checkout) =
            found.filter(|it| *it.root == *directory && self.project_of(it).is_some())
        {
            return Some(checkout.clone());
        }
        let found = found.and_then(|checkout| self.enclosing_project(checkout));
        let depth = |checkout: &Checkout| checkout.root.as_os_str().len();
        let recorded = self.registry.allotments.iter().map(|allotment| &allotment.checkout).filter(
            |checkout| {
                directory.starts_with(&*checkout.root)
                    && found.as_ref().is_none_or(|found| depth(checkout) > depth(found))
                    && self.project_of(checkout).is_some()
            },
        );
        recorded.max_by_key(|checkout| depth(checkout)).cloned().or(found)
    }

    /// The checkout whose server a listener is. A tunnel, an editor or an agent is no checkout's
    /// server, wherever it was started.
    pub(super) fn checkout_of(&self, listener: &Listener) -> Option<Checkout> {
        let is_apart = listener.lineage().and_then(|it| it.0.first()).is_some_and(|process| {
            is_never_moved(&process.name)
                || process.program.is_some()
                || process.is_graphical_editor()
        });
        let checkout = listener.location.checkout.as_ref().filter(|_| !is_apart)?;
        Some(self.enclosing_project(checkout).unwrap_or_else(|| checkout.clone()))
    }

    /// The registered checkout around a repository that is not registered, such as a submodule.
    fn enclosing_project(&self, checkout: &Checkout) -> Option<Checkout> {
        let (mut checkout, is_registered) =
            (checkout.clone(), |it: &Checkout| self.project_of(it).is_some());
        while !is_registered(&checkout) {
            checkout = self.probe.checkout(checkout.root.parent()?)?;
        }
        Some(checkout)
    }
}
