//! Making Compose mean this checkout's stack: its own project name, ports and volumes.

mod advice;
mod call;
pub mod command;
pub mod in_checkout;
pub mod model;
mod naming;
mod overriding;
mod plain;
mod plan;
mod remote;
mod separation;
pub mod shims;
mod stack;
mod store;

use berth_proto::paths::Paths;
use berth_proto::records::Variables;

pub use self::model::FILE;
use self::model::discovery;
pub use self::model::discovery::Named;
pub use self::overriding::Override;
pub use self::plain::{Standing, plain_warnings, record_main, standings, warnings_for_checkout};
pub use self::store::{Store, VARIABLES};

/// Which of [`VARIABLES`] the user had set before the override that this process inherited.
pub fn before_override(paths: &Paths) -> Variables {
    let set = VARIABLES.iter().filter_map(|it| Some((it.to_string(), std::env::var(it).ok()?)));
    let mut variables = set.collect();
    Store(paths).undo(&mut variables, discovery::DEFAULT_SEPARATOR);
    variables
}
