//! Operations on Compose stacks.

use super::requests;
use crate::Port;

requests! {
    /// Records a Compose project as that of the checkout at `cwd`. The report then shows when
    /// another checkout recreates its containers, or when they are back on their old ports.
    #[non_exhaustive]
    pub struct RecordStack {
        /// The Compose project's name in this checkout.
        pub project: String,
        /// The published ports that an override moves to this checkout's own.
        #[serde(default)]
        pub moved: Vec<Port>,
    }
}

impl RecordStack {
    pub fn new(project: String, moved: Vec<Port>) -> Self {
        Self { project, moved }
    }
}
