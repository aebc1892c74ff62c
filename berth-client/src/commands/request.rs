//! Commands that are one request and its reply.

use std::process::ExitCode;

use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::ops::Operation;

use super::{Access, Command};
use crate::context::Context;

/// A command that sends one request. It has the tier of that request, so the client and the daemon
/// cannot disagree about who may run it.
pub trait OneRequest {
    type Request: Operation;

    fn request(&self) -> Self::Request;

    fn render(&self, reply: &<Self::Request as Operation>::Reply, paths: &Paths) -> String;
}

impl<T: OneRequest> Command for T {
    fn access(&self) -> Access {
        Access::Request(self.request().tier())
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let reply = cx.daemon.call(&self.request()).await?;
        cx.out.result(&reply, |reply| self.render(reply, &cx.paths))
    }
}
