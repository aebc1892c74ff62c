use crate::agents::profile::Profile;
use crate::agents::{Agent, UNKNOWN_AGENT};

pub const AGENT: Agent = Agent {
    tool: "cline",
    markers: &["CLINE_ACTIVE"],
    executables: &["cline"],
    profile: &Profile { lives_in_editor: true, ..Profile::PLAIN },
    ..UNKNOWN_AGENT
};
