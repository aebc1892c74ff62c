//! Host names for checkouts' HTTP ports, kept as portless aliases.

pub mod ledger;
pub mod plan;
pub mod portless;
pub mod wanted;

use std::collections::BTreeMap;

use berth_proto::Port;

/// The aliases that berth made, and the port that it gave each.
pub type Made = BTreeMap<String, Port>;
