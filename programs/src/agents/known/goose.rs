use crate::agents::{Agent, UNKNOWN_AGENT};

pub const AGENT: Agent = Agent {
    tool: "goose",
    markers: &["GOOSE_TERMINAL"],
    session: &["AGENT_SESSION_ID"],
    executables: &["goose", "goosed"],
    ..UNKNOWN_AGENT
};
