//! Installing and removing the service. An installation that fails is undone.

use std::fs;

use berth_disk::files;
use berth_proto::error::Cannot;
use berth_proto::{Error, Result};

use super::service::definition::Definition;
use super::service::{ManagerTask, UserService};
use super::{Daemon, lifecycle, links};
use crate::term::output;

const UNCHANGED: &str =
    "Nothing was changed. berth needs no service: any command starts the daemon.";

/// The name and bytes of each file that a service should have.
type Contents = Vec<(&'static str, Vec<u8>)>;

/// Writes and loads the service, which takes over from any running daemon.
pub async fn install(
    service: &UserService,
    mut definition: Definition,
    daemon: &Daemon,
) -> Result<()> {
    let installed = UserService::installed(&daemon.paths);
    if let Some(other) =
        installed.filter(|it| it.manager != service.manager || !it.serves(&daemon.paths))
    {
        return Err(Error::conflict(format!(
            "a {} service is already installed, but not for the state directory {}",
            other.manager,
            daemon.paths.abbreviate(&daemon.paths.state)
        ))
        .hint("There is one service for each user. `berth service uninstall` removes that one."));
    }
    service.run(ManagerTask::Probe).map_err(|error| error.hint(UNCHANGED))?;
    let before = read(service)?;
    let was_loaded = !before.is_empty() && service.is_loaded();

    let _turn = lifecycle::take_turn(&daemon.paths).await?;
    links::point_to_own_daemon(&daemon.paths)?;
    let inherit = daemon.stop().await?.map(|stopping| stopping.inherit).unwrap_or_default();
    let loaded = definition.inherit(&inherit).and_then(|()| {
        if was_loaded {
            service.run(ManagerTask::Unload)?;
        }
        let rendered = service.render(&definition).into_iter();
        write(service, &rendered.map(|(name, text)| (name, text.into())).collect())?;
        service.run(ManagerTask::Load)
    });
    if let Err(error) = loaded {
        let restored = restore(service, &before, was_loaded);
        let restarted = lifecycle::start(&daemon.paths, daemon.evidence(), &inherit).await;
        return Err(match restored.and(restarted) {
            Ok(()) => error.hint(UNCHANGED),
            Err(also) => error.hint(format!("Putting things back failed too: {also}")),
        });
    }
    lifecycle::await_or_spawn(service, Ok(()), &daemon.paths, daemon.evidence(), &inherit).await
}

/// Unloads the service, which stops its daemon, and removes its files.
pub fn uninstall(service: &UserService) -> Result<()> {
    // Unloading fails if the manager had not loaded the service, and then the failure is harmless.
    if let Err(error) = service.run(ManagerTask::Unload)
        && service.is_loaded()
    {
        return Err(error.hint("The service's files were left in place."));
    }
    write(service, &Contents::new())?;
    service.run(ManagerTask::Forget).unwrap_or_else(|error| output::warn(&error.message));
    Ok(())
}

fn restore(service: &UserService, before: &Contents, was_loaded: bool) -> Result<()> {
    // The new service may be loaded only in part, or not at all, and the manager may still be
    // refusing commands. So failing to unload it must not keep the old files from coming back.
    if !service.files().is_empty() {
        let _ = service.run(ManagerTask::Unload);
    }
    write(service, before)?;
    let _ = service.run(ManagerTask::Forget);
    if was_loaded { service.run(ManagerTask::Load) } else { Ok(()) }
}

fn read(service: &UserService) -> Result<Contents> {
    let read = |name| {
        let path = service.directory.join(name);
        Ok((name, files::read_limited(&path).cannot(format_args!("read {}", path.display()))?))
    };
    service.present().into_iter().map(read).collect()
}

/// Writes `contents`, and removes each file of the service that is not among them.
fn write(service: &UserService, contents: &Contents) -> Result<()> {
    for name in service.names() {
        let path = service.directory.join(name);
        match contents.iter().find(|(it, _)| it == name) {
            Some((_, bytes)) if fs::read(&path).is_ok_and(|now| now == *bytes) => {}
            Some((_, bytes)) => files::replace(&path, bytes, 0o644)
                .cannot(format_args!("write {}", path.display()))?,
            None if path.exists() => {
                fs::remove_file(&path).cannot(format_args!("remove {}", path.display()))?;
            }
            None => {}
        }
    }
    Ok(())
}
