//! Finding the command that started a container.
//!
//! An engine does not record who asked, and a label that did would make Compose recreate every
//! container whenever someone else ran `up`. So the daemon looks for the command while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::domain::facts::containers::{Container, Launcher};
use crate::observe::looks::Looks;
use crate::observe::looks::questions::Around;
use crate::observe::platform::Platform;
use crate::observe::{Host, lineage};

const PROGRAMS: [&str; 4] = ["docker", "docker-compose", "podman", "podman-compose"];
const STARTING_VERBS: [&str; 6] = ["up", "run", "start", "restart", "watch", "scale"];
/// `up -d` may be gone by the time the engine reports its last container. It was seen at an earlier
/// event, and is remembered for this long.
const REMEMBERED_FOR: Duration = Duration::from_secs(5);
/// The shortest start of a container's id that is taken to name it.
const SHORTEST_ID: usize = 4;

/// A command that starts containers, as it was seen once.
pub struct Sighted {
    launcher: Launcher,
    is_compose: bool,
    /// Its arguments, without flags and settings, which may hold secrets.
    operands: Vec<String>,
    at: Instant,
}

/// The commands that are starting containers now.
pub fn look(host: &Host) -> Vec<Sighted> {
    let at = Instant::now();
    let is_client = |pid: &u32| host.name(*pid).is_some_and(|it| PROGRAMS.contains(&it.as_str()));
    let sight = |pid: u32| {
        let mut operands = host.arguments(pid);
        operands.retain(|word| !word.starts_with('-') && !word.contains('='));
        operands.iter().find(|word| STARTING_VERBS.contains(&word.as_str()))?;
        let directory = host.directory(pid).map(|directory| directory.path);
        Some(Sighted {
            launcher: Launcher { lineage: Arc::new(lineage::read(host, pid)), directory },
            is_compose: operands.iter().any(|it| it == "compose" || it.ends_with("-compose")),
            operands,
            at,
        })
    };
    let sighted = host.pids().into_iter().filter(is_client).filter_map(sight);
    // A command that ended while it was being read says nothing about who ran it.
    sighted
        .filter(|it| it.launcher.lineage.0.first().is_some_and(|it| it.markers.is_some()))
        .collect()
}

/// The commands that were seen lately.
#[derive(Default)]
pub struct Recent(Vec<Sighted>);

impl Recent {
    pub fn add(&mut self, sighted: Vec<Sighted>) {
        self.0.retain(|it| it.at.elapsed() < REMEMBERED_FOR);
        self.0.extend(sighted);
    }

    /// The commands that could have started `container`, from the latest look that saw any.
    pub fn launchers_of(&self, container: &Container) -> Vec<Launcher> {
        let fitting: Vec<&Sighted> = self.0.iter().filter(|it| it.could_start(container)).collect();
        let latest = fitting.iter().map(|it| it.at).max();
        fitting.iter().filter(|it| Some(it.at) == latest).map(|it| it.launcher.clone()).collect()
    }
}

impl Sighted {
    fn could_start(&self, container: &Container) -> bool {
        if self.is_compose {
            let (ours, theirs) = (&self.launcher.directory, &container.working_dir);
            return ours.as_deref().zip(theirs.as_deref()).is_some_and(|(a, b)| home(a) == home(b));
        }
        self.operands.iter().any(|word| {
            *word == container.name
                || (word.len() >= SHORTEST_ID && container.id.starts_with(word))
                || (container.project.is_none() && repository(word) == repository(&container.image))
        })
    }
}

/// The checkout around a directory or, outside any, the directory itself.
fn home(directory: &Path) -> PathBuf {
    let Ok(around) = Looks::default().ask(&Around(directory.into())) else {
        return directory.into();
    };
    around.checkout.map_or(around.path, |checkout| checkout.root).0
}

/// An image's name without its registry and tag, which engines add to what was typed.
fn repository(image: &str) -> &str {
    let name = image.rsplit('/').next().unwrap_or(image);
    name.split([':', '@']).next().unwrap_or(name)
}
