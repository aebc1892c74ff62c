//! Making Compose mean this checkout's stack: its own project name, ports and volumes.

mod advice;
mod aliases;
mod call;
pub mod command;
pub mod in_checkout;
mod kept;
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
mod to_host;

use berth_disk::paths::Paths;
use berth_proto::records::Variables;

pub use self::model::FILE;
use self::model::discovery;
pub use self::model::discovery::Named;
pub use self::overriding::Override;
pub use self::plain::{Standing, plain_warnings, record_main, standings};
pub use self::stack::{directories, main_of, sources};
pub use self::store::{Store, VARIABLES};

/// With this set to `off`, a shim leaves Compose as it is, and every name is taken literally.
const SWITCH: &str = "BERTH_COMPOSE";

fn is_switched_off() -> bool {
    std::env::var(SWITCH).is_ok_and(|it| it == "off")
}

/// Which of [`VARIABLES`] the user had set before the override that this process inherited.
pub fn before_override(paths: &Paths) -> Variables {
    let set = VARIABLES.iter().filter_map(|it| Some((it.to_string(), std::env::var(it).ok()?)));
    let mut variables = set.collect();
    Store(paths).undo(&mut variables, discovery::DEFAULT_SEPARATOR);
    variables
}
