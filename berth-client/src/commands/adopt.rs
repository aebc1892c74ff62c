use berth_disk::paths::Paths;
use berth_proto::ops::{Adopt, Adopter};
use berth_proto::records::Lease;
use berth_proto::{Name, Note, Port};

use super::OneRequest;
use crate::term::render::style::{BOLD, PLAIN, paint};

/// Make a server that is already running your own
///
/// Its port is then claimed for as long as it runs. An agent may adopt its own
/// server, or one that was left behind in its checkout.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth adopt 5173 --owner session --role web")]
pub struct Args {
    /// A number, HOST:PORT or a URL
    port: Port,

    /// Whose it is to be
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
        format!("{} now belongs to {}.\n", paint(BOLD, lease.port), paint(PLAIN, &lease.owner))
    }
}
