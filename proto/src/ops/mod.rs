//! The operation table. Each operation is `POST /v1/<name>`, and none exists without a tier.

mod commands;
mod daemon;
mod data;
mod isolation;
mod leases;
mod overview;
mod projects;
mod reads;
mod stacks;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::commands::*;
pub use self::daemon::*;
pub use self::data::*;
pub use self::isolation::*;
pub use self::leases::*;
pub use self::overview::*;
pub use self::projects::*;
pub use self::reads::*;
pub use self::stacks::*;
use crate::audit::AuditEntry;
use crate::events::Event;
use crate::rail::Tier;
use crate::records::{CommandRecord, Lease, PortRecord, Project, Report, Worktree};

pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send + 'static;

    /// Who may send this request.
    fn tier(&self) -> Tier;
}

/// Expands `$callback!` with one `"name" Request => Reply, |request| tier;` row per operation.
/// The daemon's routes and the API's schema are both made from it.
#[macro_export]
macro_rules! operations {
    ($callback:ident) => {
        $callback! {
            "hello" Hello => Greeting, |_| Tier::Open;
            "status" Status => DaemonStatus, |_| Tier::Open;
            "stop" Stop => Stopping, |_| Tier::Console;
            "authorize" Authorize => Done, |it| it.tier;
            "reach" Reach => Done, |_| Tier::Open;
            "compact" Compact => Compacted, |_| Tier::Open;
            "session-start" SessionStart => Started, |_| Tier::Open;
            "session-end" SessionEnd => Done, |_| Tier::Open;
            "session-update" SessionUpdate => SessionFacts, |_| Tier::Open;

            "report" Check => Report, |_| Tier::Open;
            "ls" Ls => Vec<PortRecord>, |_| Tier::Open;
            "who" Who => PortRecord, |_| Tier::Open;
            "env" Env => Environment, |_| Tier::Open;
            "exports" Exports => Exported, |_| Tier::Open;
            "policy" ShowPolicy => PolicyView, |_| Tier::Open;
            "overview" Overview => Machine, |_| Tier::Console;
            "history" History => Vec<Event>, |_| Tier::Console;
            "audit" Audit => Vec<AuditEntry>, |_| Tier::Console;

            "claim" Claim => Claimed, |it| match it.extra {
                Some(_) => Tier::OwnRepository.unless_forced(it.force),
                None => Tier::Open.unless_forced(it.force),
            };
            "release" Release => Released, |it| Tier::Open.unless_forced(it.force);
            "adopt" Adopt => Lease, |it| match it.owner {
                Adopter::Session => Tier::Open,
                Adopter::Human => Tier::HumanOnly,
            };
            "run" Run => Launch, |_| Tier::Open;
            "commands" Commands => Vec<CommandRecord>, |_| Tier::Open;
            "activity" Activity => Portless, |_| Tier::Open;
            "free" Free => Freed, |_| Tier::HumanOnly;
            "free-commands" FreeCommands => FreedCommands, |_| Tier::HumanOnly;
            "tidy" Tidy => Tidied, |it| if it.dry_run { Tier::Open } else { Tier::HumanOnly };

            "init" Init => Initialised, |it| Tier::Open.unless_forced(it.force);
            "project-add" ProjectAdd => Registered, |_| Tier::OwnRepository;
            "project-declare" ProjectDeclare => Registered, |_| Tier::OwnRepository;
            "project-list" ProjectList => Vec<Project>, |_| Tier::Open;
            "move-roles" MoveRoles => Environment, |_| Tier::OwnRepository;
            "record-stack" RecordStack => Done, |_| Tier::Open;
            "stacks" Stacks => StackNames, |_| Tier::Open;
            "worktrees-list" WorktreesList => Vec<Worktree>, |_| Tier::Open;
            "worktrees-prune" WorktreesPrune => Pruned, |_| Tier::HumanOnly;

            "project-isolate" ProjectIsolate => Registered, |_| Tier::HumanOnly;
            "bind" Bind => Redirect, |_| Tier::Open;
            "connect" Connect => Redirect, |_| Tier::Open;
            "locate" Locate => Located, |_| Tier::Open;
            "routes" Routes => Vec<Routing>, |_| Tier::Open;
            "focus" Focus => Routing, |_| Tier::HumanOnly;

            "data" Data => Vec<DataCopy>, |_| Tier::Open;
            "data-here" DataHere => CheckoutData, |_| Tier::Open;
            "data-reset" DataReset => Vec<DataCopy>, |_| Tier::HumanOnly;
            "connect-socket" ConnectSocket => Redirect, |_| Tier::Open;
        }
    };
}

macro_rules! implement {
    ($($name:literal $request:ident => $reply:ty, $tier:expr;)*) => {$(
        impl Operation for $request {
            const NAME: &'static str = $name;
            type Reply = $reply;

            fn tier(&self) -> Tier {
                let tier: fn(&Self) -> Tier = $tier;
                tier(self)
            }
        }
    )*};
}

operations!(implement);

/// Declares request types: camelCase keys, and no unknown ones.
macro_rules! requests {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        $item
    )*};
}

/// Declares reply types: camelCase keys, and unknown ones from later releases are ignored.
macro_rules! replies {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

use {replies, requests};

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;

    /// The tier of the operation with `force` set, if it takes `force`.
    fn forced_tier<R: Operation>() -> Option<Tier> {
        let schema = schemars::schema_for!(R).to_value();
        schema["properties"].get("force")?;
        let required = schema["required"].as_array().into_iter().flatten();
        let mut body: Map<String, Value> =
            required.map(|key| (key.as_str().unwrap().into(), json!(1))).collect();
        body.insert("force".into(), json!(true));
        Some(serde_json::from_value::<R>(body.into()).unwrap().tier())
    }

    #[test]
    fn force_makes_every_operation_human_only() {
        macro_rules! forced {
            ($($name:literal $request:ident => $reply:ty, $tier:expr;)*) => {
                [$(($name, forced_tier::<$request>())),*]
            };
        }
        let forced: Vec<_> =
            operations!(forced).into_iter().filter(|(_, tier)| tier.is_some()).collect();
        let expected = ["claim", "release", "free", "free-commands", "init"]
            .map(|op| (op, Some(Tier::HumanOnly)));
        assert_eq!(forced, expected);
    }
}
