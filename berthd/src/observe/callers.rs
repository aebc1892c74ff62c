//! Reading what kind of caller a process is, and where it is.

use std::path::Path;

use berth_programs::kinds::{BROWSERS, TUNNELS, is_shared_host};
use berth_proto::RawPath;
use nix::unistd::geteuid;

use super::looks::Looks;
use super::looks::questions::{Around, InodeAt};
use super::platform::{self, Platform, Process};
use super::{Host, lineage};
use crate::domain::isolation::callers::{
    AgentSigns, Browser, Client, Directory, GitCheckout, Kind, Whereabouts,
};
use crate::domain::isolation::plan::Plan;

/// What must be read of a process before it exits, which it may do at any moment.
pub struct Glimpse {
    pub pid: u32,
    pub directory: Option<platform::Directory>,
    pub process: Option<Process>,
}

impl Glimpse {
    pub fn of(host: &Host, pid: u32) -> Self {
        Self { pid, directory: host.directory(pid), process: host.process(pid) }
    }

    pub fn client(&self, host: &Host, plan: &Plan) -> Client {
        let words = host.arguments(self.pid);
        let name = self.process.as_ref().map_or("", |process| &process.name);
        let kind = Kind::of_other(name, words.first().map_or("", String::as_str));
        let kind = kind.unwrap_or_else(|| {
            let family =
                lineage::ancestry(host, self.pid).take_while(|it| BROWSERS.contains(&it.name));
            Kind::of_browser(&Vec::from_iter(family.map(|it| host.arguments(it.id.pid).join(" "))))
        });
        match kind {
            Kind::Forwarder => Client::Foreign,
            Kind::ProfileBrowser(profile) => Client::Browser(Browser::Profile(profile)),
            Kind::Window if words.first().is_some_and(|it| is_playwrights_helper(it)) => {
                playwrights_webkit(host, plan)
            }
            // Its words could not be read because it has gone, and they may have had a flag.
            Kind::Window if words.is_empty() => Client::Program(Whereabouts::Unknown),
            Kind::Window => Client::Browser(Browser::Window),
            Kind::AutomatedBrowser => self.automated(host, plan),
            Kind::Program => Client::Program(match self.whereabouts(host, plan) {
                Whereabouts::Elsewhere => {
                    let agent = AgentSigns::of(&lineage::read(host, self.pid));
                    match plan.checkout_of_agent(&agent) {
                        Some(checkout) => Whereabouts::Checkout(checkout.clone()),
                        None if agent.processes.is_empty() => Whereabouts::Unknown,
                        None => Whereabouts::Elsewhere,
                    }
                }
                place => place,
            }),
        }
    }

    fn automated(&self, host: &Host, plan: &Plan) -> Client {
        let agent = AgentSigns::of(&lineage::read(host, self.pid));
        Client::Browser(Browser::Automated { agent, started_in: self.whereabouts(host, plan) })
    }

    fn whereabouts(&self, host: &Host, plan: &Plan) -> Whereabouts {
        let looks = Looks::default();
        let own = std::iter::once_with(|| {
            look_at(
                &looks,
                self.directory
                    .as_ref()
                    .map(|it| platform::Directory { path: it.path.clone(), ..*it }),
            )
        });
        let ancestors = std::iter::once_with(|| {
            let mut ancestry = lineage::ancestry(host, self.pid).peekable();
            // Without its ancestors, nothing proves that it is elsewhere.
            let gone = ancestry.next().is_none().then_some(Directory::Unreadable);
            // A host's directory is that of whoever happened to start it.
            let below_host = ancestry.take_while(|it| !is_shared_host(&it.name));
            let directories =
                below_host.filter_map(|ancestor| match host.directory(ancestor.id.pid) {
                    // It is another user's, as `sudo` and `login` are.
                    None if host.is_running(ancestor.id) => None,
                    directory => Some(look_at(&looks, directory)),
                });
            gone.into_iter().chain(directories)
        });
        plan.whereabouts(own.chain(ancestors.flatten()))
    }
}

fn look_at(looks: &Looks, directory: Option<platform::Directory>) -> Directory {
    let inode_at = |path| Some(looks.ask(&InodeAt(RawPath(path))).ok()?.map(|it| it.number));
    let Some(platform::Directory { path, deleted, .. }) = directory.map(|it| it.settled(inode_at))
    else {
        return Directory::Unreadable;
    };
    if deleted {
        return Directory::Lost(path);
    }
    let mut known: Vec<GitCheckout> = Vec::new();
    let mut next = Some(path.clone());
    while let Some(directory) = next {
        let Ok(setting) = looks.ask(&Around(RawPath(directory))) else {
            return Directory::Unreadable;
        };
        // A linked worktree belongs to its own repository, whatever lies around it.
        let outer = setting.checkout.as_ref().filter(|it| it.git_dir == it.common_dir);
        next = outer.and_then(|it| it.root.parent()).map(Path::to_owned);
        known.extend(setting.checkout.map(|it| GitCheckout {
            root: it.root.0,
            repository: it.repository.0,
            repository_nonce: it.repository_nonce,
            linked_nonce: it.linked_nonce,
        }));
    }
    // A `.git` that leads nowhere is that of a worktree which git has lost.
    let innermost = known.first().map(|checkout| checkout.root.as_path());
    let between = path.ancestors().take_while(|it| Some(*it) != innermost);
    let pointers = Vec::from_iter(between.map(|it| InodeAt(RawPath(it.join(".git")))));
    pointers.iter().for_each(|pointer| looks.expect(pointer));
    match pointers.iter().any(|pointer| matches!(looks.ask(pointer), Ok(Some(_)))) {
        true => Directory::Lost(path),
        false => Directory::Seen(path, known),
    }
}

/// On macOS, Playwright's WebKit connects from this helper, which is a child of launchd.
fn is_playwrights_helper(program: &str) -> bool {
    program.ends_with("com.apple.WebKit.Networking.Development")
}

/// Nothing ties the helper to its browser, so it is placed only while just one is running.
fn playwrights_webkit(host: &Host, plan: &Plan) -> Client {
    let mut browsers = host.pids();
    browsers.retain(|pid| host.name(*pid).is_some_and(|name| name == "Playwright"));
    match browsers[..] {
        [only] => Glimpse::of(host, only).automated(host, plan),
        _ => Client::Program(Whereabouts::Unknown),
    }
}

/// Who holds an open socket of this user's that no readable process has. sshd hides its
/// descriptors even from the user that it serves, so it is the holder unless another hidden
/// process was started from a checkout.
pub fn hidden_holder(host: &Host, plan: &Plan) -> Client {
    let hidden = host.pids().into_iter().filter(|pid| host.directory(*pid).is_none());
    let hidden = Vec::from_iter(hidden.filter_map(|pid| host.process(pid)));
    let is_from_checkout = |process: &Process| {
        let parent = Some(process.parent).filter(|pid| host.uid(*pid) == Some(geteuid().as_raw()));
        let parent = parent.map(|pid| Glimpse::of(host, pid)).filter(|it| it.directory.is_some());
        parent.is_some_and(|parent| parent.whereabouts(host, plan) != Whereabouts::Elsewhere)
    };
    let has_tunnel = hidden.iter().any(|process| TUNNELS.contains(&process.name));
    match has_tunnel && !hidden.iter().any(is_from_checkout) {
        true => Client::Foreign,
        false => Client::Program(Whereabouts::Unknown),
    }
}

/// Who holds a socket of another account's, where even root may not look into its processes, as in
/// a container. They are placed by what started them, and only if they all agree.
pub fn unreadable_account(host: &Host, plan: &Plan, uid: u32) -> Client {
    let started_in = |pid: u32| {
        let mut ancestors = lineage::ancestry(host, pid).take_while(|it| !is_shared_host(&it.name));
        let readable = ancestors.find(|it| host.directory(it.id.pid).is_some());
        readable.map_or(Whereabouts::Elsewhere, |it| {
            Glimpse::of(host, it.id.pid).whereabouts(host, plan)
        })
    };
    let mut places =
        host.pids().into_iter().filter(|pid| host.uid(*pid) == Some(uid)).map(started_in);
    let agreed = places.next().filter(|first| places.all(|other| other == *first));
    Client::Program(agreed.unwrap_or(Whereabouts::Unknown))
}
