//! Making Compose mean this checkout's stack: its own project name, ports and volumes.

mod advice;
pub mod call;
pub mod in_checkout;
mod naming;
mod overriding;
mod plain;
mod plan;
pub mod remote;
mod separation;
pub mod shims;
mod stack;
mod store;

use berth_proto::paths::Paths;
use berth_proto::records::Variables;

pub use self::overriding::{Detail, Fallback, Override};
pub use self::plain::{Standing, plain_warnings, record_main, standings, warnings_for_checkout};
pub use self::store::{Store, VARIABLES};
pub use crate::repo::compose::FILE;
use crate::repo::compose::discovery;
pub use crate::repo::compose::discovery::Named;

/// Which of [`VARIABLES`] the user had set before the override that this process inherited.
pub fn before_override(paths: &Paths) -> Variables {
    let set = VARIABLES.iter().filter_map(|it| Some((it.to_string(), std::env::var(it).ok()?)));
    let mut variables = set.collect();
    Store(paths).undo(&mut variables, discovery::DEFAULT_SEPARATOR);
    variables
}
