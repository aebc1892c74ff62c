use berth_proto::Name;
use berth_proto::details::PortDetail;
use berth_proto::ops::Ls;
use berth_proto::paths::Paths;
use berth_proto::records::State;

use super::OneRequest;
use crate::term::render;

/// List ports by project, worktree and role
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth ls --project shop\n  berth ls --state conflict")]
pub struct Args {
    /// Only this project's ports
    #[arg(long, value_name = "NAME")]
    project: Option<Name>,

    /// Only ports in this state, such as ok, idle, stale or conflict
    #[arg(long)]
    state: Option<State>,

    /// Also list idle declared ports, ignored processes and unrelated ephemeral listeners
    #[arg(long)]
    all: bool,
}

impl OneRequest for Args {
    type Request = Ls;

    fn request(&self) -> Ls {
        Ls { project: self.project.clone(), state: self.state, all: self.all, here: false }
    }

    fn render(&self, records: &Vec<PortDetail>, paths: &Paths) -> String {
        match (records.is_empty(), self.all) {
            (false, _) => render::ports::grouped(records, paths),
            (true, false) => "No ports to show. --all includes the hidden ones.\n".into(),
            (true, true) => "No ports to show.\n".into(),
        }
    }
}
