//! Operations on Compose stacks.

use super::{replies, requests};
use crate::Port;

requests! {
    /// Says which Compose projects are in use, and by whom, as seen from the checkout at `cwd`.
    pub struct Stacks {}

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

replies! {
    #[derive(Default)]
    pub struct StackNames {
        /// A container engine has answered, so `stocked` is complete.
        pub is_known: bool,
        /// The names that were recorded for this checkout.
        pub recorded: Vec<String>,
        /// The projects that have volumes or containers, and that no other checkout uses.
        pub stocked: Vec<String>,
        /// The projects that the repository's main checkout uses.
        pub mains: Vec<String>,
    }
}
