//! The whole answer to each operation, which may hold more than its released reply.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;
use crate::details::{PortDetail, ProjectDetail, ReportDetail, TidiedDetail};

/// An operation, and all that today's daemon answers to it. The JSON of an answer is that of
/// [`Operation::Reply`] with more keys, so either type reads it.
///
/// A later release may change an answer from the reply itself to a type that wraps it.
pub trait Answered: Operation {
    type Answer: Serialize + DeserializeOwned + JsonSchema + Send + 'static;
}

macro_rules! answers {
    ($($request:ident => $answer:ty,)* ; $($unchanged:ident),* $(,)?) => {
        $(impl Answered for $request {
            type Answer = $answer;
        })*
        $(impl Answered for $unchanged {
            type Answer = <Self as Operation>::Reply;
        })*
    };
}

answers! {
    Check => ReportDetail,
    Ls => Vec<PortDetail>,
    Who => PortDetail,
    ProjectList => Vec<ProjectDetail>,
    Tidy => TidiedDetail,
    ;
    Hello, Status, Stop, Authorize, Reach, Compact, SessionStart, SessionEnd, SessionUpdate,
    Env, Exports, ShowPolicy, Overview, History, Audit,
    Claim, Release, Adopt, Run, Free, FreeCommands,
    Init, ProjectAdd, ProjectDeclare, MoveRoles, RecordStack, WorktreesList, WorktreesPrune,
    ProjectIsolate, Bind, Connect, Routes, Focus, Vacate,
}
