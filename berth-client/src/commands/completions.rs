use std::process::ExitCode;

use berth_proto::Result;
use berth_proto::rail::Tier;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Access, Command};
use crate::commands::cli::Cli;
use crate::context::Context;
use crate::term::output;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  berth completions fish > ~/.config/fish/completions/berth.fish"
)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(Tier::Open)
    }

    async fn run(self, _: &Context) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "berth", &mut script);
        output::raw(script).map(|_| ExitCode::SUCCESS)
    }
}
