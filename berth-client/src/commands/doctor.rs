use std::process::ExitCode;

use berth_proto::rail::Tier;
use berth_proto::{Error, Result};

use super::{Access, Command};
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Local(Tier::Open)
    }

    async fn run(self, _: &Context) -> Result<ExitCode> {
        Err(Error::failed("this command is not built yet"))
    }
}
