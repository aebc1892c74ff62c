use std::process::ExitCode;

use berth_disk::paths::Paths;
use berth_proto::ops::{Ls, NamesProvider, ShowPolicy, WorktreesList};
use berth_proto::rail::Tier;
use berth_proto::{Code, Error, Result};
use serde::Serialize;

use super::{Access, Command};
use crate::context::Context;
use crate::names::Made;
use crate::names::ledger::Ledger;
use crate::names::plan::{self, Entry, Status};
use crate::names::portless::Portless;
use crate::names::wanted::{self, Roles};
use crate::term::output;
use crate::term::render::style::{DIM, GOOD, WARN};
use crate::term::render::table::{Table, cell, optional, plain};

/// Give each checkout's HTTP ports a host name, through portless
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth names sync")]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// Name every HTTP role, and not only web and those that are in use
    #[arg(long, global = true)]
    all: bool,
}

#[derive(clap::Subcommand, Clone, Copy, PartialEq)]
enum Action {
    /// List the names, and whether portless has each
    #[command(after_help = "Example:\n  berth names list")]
    List,
    /// Add the missing aliases, and remove those of berth's that are obsolete
    #[command(after_help = "Example:\n  berth names sync --dry-run")]
    Sync {
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Synced {
    dry_run: bool,
    added: Vec<Entry>,
    updated: Vec<Entry>,
    removed: Vec<Entry>,
    /// Names that someone else's route has.
    skipped: Vec<Entry>,
}

impl Command for Args {
    fn access(&self) -> Access {
        Access::Request(Tier::Open)
    }

    async fn run(self, cx: &Context) -> Result<ExitCode> {
        let writes = self.action == Action::Sync { dry_run: false };
        let policy = cx.daemon.call(&ShowPolicy {}).await?;
        if let Some(why) = policy.error.filter(|_| writes) {
            return Err(Error::new(Code::BadPolicy, why).hint("Fix the policy, then sync again."));
        }
        let is_on = policy.names_provider == NamesProvider::Portless;
        let mut worktrees = Vec::new();
        if is_on {
            match Portless::require_installed() {
                Err(missing) if writes => return Err(missing),
                Err(missing) => output::warn(&missing.message),
                Ok(()) => {}
            }
            worktrees = cx.daemon.call(&WorktreesList::default()).await?;
        } else {
            output::note("names are off: the policy has provider = \"none\" under [names]");
        }

        let roles = if self.all { Roles::All } else { roles_in_use(cx).await? };
        let portless = Portless::locate(&cx.paths)?;
        let mut ledger = Ledger::open(&cx.paths, &portless.directory)?;
        let routes = portless.routes()?;
        let ours = plan::still_ours(ledger.made(), &routes);
        let entries = plan::compare(wanted::names(&worktrees, &roles, &ours), &ours, &routes);
        let Action::Sync { dry_run } = self.action else {
            return cx.out.result(&entries, |entries| listing(entries, &cx.paths));
        };
        if writes {
            apply(&entries, ours, &portless, &mut ledger)?;
            if is_on && routes.proxy.is_none() {
                output::note("the names answer once `portless proxy start` has run");
            }
        }
        cx.out.result(&Synced::new(entries, dry_run), Synced::render)
    }
}

async fn roles_in_use(cx: &Context) -> Result<Roles> {
    let records = cx.daemon.call(&Ls::default()).await?.into_iter();
    let listening = records.filter(|record| record.live.is_some()).map(|record| record.port);
    Ok(Roles::InUse { listening: listening.collect() })
}

/// Makes the changes. Each is recorded as it is made, so that a failure half-way loses track of
/// nothing.
fn apply(
    entries: &[Entry],
    mut ours: Made,
    portless: &Portless,
    ledger: &mut Ledger,
) -> Result<()> {
    for Entry { name, port, status, .. } in entries {
        match status {
            Status::Missing | Status::Outdated => {
                portless.point(name, *port)?;
                ours.insert(name.clone(), *port);
            }
            Status::Obsolete => {
                portless.remove(name)?;
                ours.remove(name);
            }
            Status::Current | Status::Taken => continue,
        }
        ledger.save(&ours)?;
    }
    ledger.save(&ours)
}

impl Synced {
    fn new(entries: Vec<Entry>, dry_run: bool) -> Self {
        let mut synced = Self { dry_run, ..Self::default() };
        for entry in entries {
            match entry.status {
                Status::Missing => synced.added.push(entry),
                Status::Outdated => synced.updated.push(entry),
                Status::Obsolete => synced.removed.push(entry),
                Status::Taken => synced.skipped.push(entry),
                Status::Current => {}
            }
        }
        synced
    }

    fn render(&self) -> String {
        let groups = [
            (&self.added, "added", "would add", ""),
            (&self.updated, "updated", "would update", ""),
            (&self.removed, "removed", "would remove", ""),
            (
                &self.skipped,
                "skipped",
                "would skip",
                "a route that berth did not make has this name",
            ),
        ];
        if groups.iter().all(|(entries, ..)| entries.is_empty()) {
            return "Nothing to change.\n".into();
        }
        let mut table = Table::default();
        for (entries, done, planned, remark) in groups {
            for Entry { url, port, .. } in entries {
                let verb = if self.dry_run { planned } else { done };
                table.row([plain(verb), plain(url), plain(port), cell(WARN, remark)]);
            }
        }
        table.render()
    }
}

fn listing(entries: &[Entry], paths: &Paths) -> String {
    if entries.is_empty() {
        return "No names.\n".into();
    }
    let mut table = Table::with_header(&["URL", "PORT", "STATUS", "ROLE", "CHECKOUT"]);
    for Entry { url, port, status, target, .. } in entries {
        let status = match status {
            Status::Current => cell(GOOD, "current"),
            Status::Missing => cell(DIM, "missing"),
            Status::Outdated => cell(WARN, "outdated"),
            Status::Obsolete => cell(DIM, "obsolete"),
            Status::Taken => cell(WARN, "taken"),
        };
        let role = optional(target.as_ref().map(|it| &it.role));
        let checkout = optional(target.as_ref().map(|it| paths.abbreviate(&it.checkout)));
        table.row([plain(url), plain(port), status, role, checkout.name()]);
    }
    table.render()
}
