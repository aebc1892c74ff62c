//! Which checkout a directory or a listener is in.

use std::path::Path;

use berth_tools::kinds::is_never_moved;

use crate::domain::facts::Listener;
use crate::domain::registry::Site;
use crate::domain::world::World;

impl World<'_> {
    /// The registered checkout that a directory is in. `found` is the checkout that git knows there.
    /// One that git has lost, or that was deleted, is still known by its path.
    pub fn checkout_around(&self, directory: &Path, found: Option<&Site>) -> Option<Site> {
        if let Some(site) =
            found.filter(|it| *it.root == *directory && self.project_of(it).is_some())
        {
            return Some(site.clone());
        }
        let found = found.and_then(|site| self.enclosing_project(site));
        let depth = |site: &Site| site.root.as_os_str().len();
        let recorded = self.registry.seats.iter().map(|seat| &seat.site).filter(|site| {
            directory.starts_with(&*site.root)
                && found.as_ref().is_none_or(|found| depth(site) > depth(found))
                && self.project_of(site).is_some()
        });
        recorded.max_by_key(|site| depth(site)).cloned().or(found)
    }

    /// The checkout whose server a listener is. A tunnel, an editor or an agent is no checkout's
    /// server, wherever it was started.
    pub(super) fn checkout_of(&self, listener: &Listener) -> Option<Site> {
        let is_apart = listener.lineage().and_then(|it| it.0.first()).is_some_and(|process| {
            is_never_moved(&process.name)
                || process.program.is_some()
                || process.is_graphical_editor()
        });
        let site = listener.place.site.as_ref().filter(|_| !is_apart)?;
        Some(self.enclosing_project(site).unwrap_or_else(|| site.clone()))
    }

    /// The registered checkout around a repository that is not registered, such as a submodule.
    fn enclosing_project(&self, site: &Site) -> Option<Site> {
        let (mut site, is_registered) = (site.clone(), |it: &Site| self.project_of(it).is_some());
        while !is_registered(&site) {
            site = self.probe.site(site.root.parent()?)?;
        }
        Some(site)
    }
}
