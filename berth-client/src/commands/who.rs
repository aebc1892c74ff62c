use berth_disk::paths::Paths;
use berth_proto::Port;
use berth_proto::ops::Who;
use berth_proto::records::PortRecord;

use super::OneRequest;
use crate::term::render;

/// Say who holds a port, and whether it is yours
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth who 3000\n  berth who http://localhost:5173/")]
pub struct Args {
    /// A number, HOST:PORT or a URL
    port: Port,
}

impl OneRequest for Args {
    type Request = Who;

    fn request(&self) -> Who {
        Who { port: self.port }
    }

    fn render(&self, record: &PortRecord, _: &Paths) -> String {
        render::ports::full_detail(record)
    }
}
