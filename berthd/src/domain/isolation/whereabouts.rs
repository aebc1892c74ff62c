//! Which checkout a process is in.

use crate::domain::facts::Lineage;
use crate::domain::registry::Site;
use crate::domain::world::World;

impl World<'_> {
    /// The checkouts that a process could be said to be in, best first: that of its directory,
    /// those of its ancestors' directories, and that of its agent's session.
    pub fn whereabouts<'s>(&'s self, lineage: &'s Lineage) -> impl Iterator<Item = Site> + 's {
        let directories = lineage.below_host().iter().filter_map(|it| self.probe.place(it.id).site);
        let directories = directories.map(|site| self.enclosing_project(&site).unwrap_or(site));
        directories.chain(std::iter::once_with(|| self.session_checkout(lineage)).flatten())
    }

    /// The registered checkout around a repository that is not registered, such as a submodule.
    fn enclosing_project(&self, site: &Site) -> Option<Site> {
        let outwards = |inner: &Site| self.probe.site(inner.root.parent()?);
        std::iter::successors(Some(site.clone()), outwards).find(|it| self.project_of(it).is_some())
    }

    fn session_checkout(&self, lineage: &Lineage) -> Option<Site> {
        let agent = lineage.agent(self.registry)?;
        let checkout = self.registry.latest_session(&agent)?.checkout.as_ref()?;
        Some(self.registry.seats.get(checkout)?.site.clone())
    }
}
