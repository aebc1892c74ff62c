use berth_disk::paths::Paths;
use berth_proto::Port;
use berth_proto::events::Event;
use berth_proto::ops::History;

use super::OneRequest;
use crate::term::render;

/// Show when servers came and went, and who claimed or freed a port
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth history 11000")]
pub struct Args {
    /// Only this port
    port: Option<Port>,

    /// Only the newest N events
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl OneRequest for Args {
    type Request = History;

    fn request(&self) -> History {
        History { port: self.port, limit: self.limit }
    }

    fn render(&self, events: &Vec<Event>, _: &Paths) -> String {
        match (events.is_empty(), self.port) {
            (false, _) => events.iter().map(render::event).collect(),
            (true, Some(port)) => format!("Nothing is on record for {port}.\n"),
            (true, None) => "Nothing is on record.\n".into(),
        }
    }
}
