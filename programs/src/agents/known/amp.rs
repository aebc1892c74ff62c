use crate::agents::{Agent, UNKNOWN_AGENT};

pub const AGENT: Agent = Agent {
    tool: "amp",
    markers: &["AMP_CURRENT_THREAD_ID"],
    session: &["AMP_CURRENT_THREAD_ID"],
    executables: &["amp"],
    ..UNKNOWN_AGENT
};
