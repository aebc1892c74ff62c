use berth_disk::paths::Paths;
use berth_proto::ops::{Adopt, Adopter};
use berth_proto::records::Lease;
use berth_proto::{Name, Note, Port};

use super::OneRequest;
use crate::term::render::style::{BOLD, PLAIN, paint};

/// Lease the port of a server that is already running
///
/// The server is then the adopter's own, and the lease ends with it. An agent may adopt its own
/// server, or one that was left behind in its checkout.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth adopt 5173 --owner session --role web")]
pub struct Args {
    /// A number, HOST:PORT or a URL
    port: Port,

    /// Who the lease belongs to
    #[arg(long)]
    owner: Owner,

    /// The role that the server plays
    #[arg(long)]
    role: Option<Name>,

    /// What it is for
    #[arg(long, value_name = "TEXT")]
    note: Option<Note>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Owner {
    /// The calling agent session
    Session,
    /// The person at this machine (human-only)
    Human,
}

impl OneRequest for Args {
    type Request = Adopt;

    fn request(&self) -> Adopt {
        let owner = match self.owner {
            Owner::Session => Adopter::Session,
            Owner::Human => Adopter::Human,
        };
        Adopt { port: self.port, owner, role: self.role.clone(), note: self.note.clone() }
    }

    fn render(&self, lease: &Lease, _: &Paths) -> String {
        format!("Leased {} to {}.\n", paint(BOLD, lease.port), paint(PLAIN, &lease.owner))
    }
}
