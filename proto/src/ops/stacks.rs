//! Operations on Compose stacks.

use super::requests;
use crate::Port;

requests! {
    /// Records a Compose project as that of the checkout at `cwd`. The report then shows when
    /// another checkout recreates its containers, or when they are back on their old ports.
    pub struct RecordStack {
        /// The Compose project's name in this checkout.
        pub project: String,
        /// The published ports that an override moves to this checkout's own. If this is left
        /// out, the earlier list stays.
        pub moved: Option<Vec<Port>>,
        /// The names of the checkout's other Compose projects. An earlier name that is not among
        /// them is forgotten, once the checkout has nothing under it.
        #[serde(default)]
        pub others: Vec<String>,
    }
}
