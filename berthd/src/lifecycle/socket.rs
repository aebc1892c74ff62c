//! The listening socket. Only the holder of the state directory's lock may bind or unlink it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use berth_disk::paths::Paths;
use berth_proto::Result;
use berth_proto::error::Cannot;
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::uds_local_socket::tokio::{Listener, Stream};

use super::state_dir::Placed;

/// Running out of descriptors passes, and must not spin meanwhile.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Socket {
    listener: Listener,
    file: Option<Placed>,
    /// A service manager made the file, and goes on listening after the daemon stops.
    activated: bool,
}

impl Socket {
    pub fn bind(paths: &Paths) -> Result<Self> {
        let bind = || -> io::Result<Self> {
            match fs::remove_file(paths.socket()) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
            let address = paths.socket_address()?;
            let name = address.path.as_path().to_fs_name::<GenericFilePath>()?;
            let listener =
                ListenerOptions::new().name(name).reclaim_name(false).create_tokio_as()?;
            fs::set_permissions(paths.socket(), Permissions::from_mode(0o600))?;
            Ok(Self { listener, file: placed(paths), activated: false })
        };
        bind().cannot(format_args!("listen on {}", paths.socket().display()))
    }

    pub fn adopt(listener: UnixListener, paths: &Paths) -> Result<Self> {
        let action = "use the service manager's socket";
        listener.set_nonblocking(true).cannot(action)?;
        let listener = Listener::try_from(OwnedFd::from(listener)).cannot(action)?;
        Ok(Self { listener, file: placed(paths), activated: true })
    }

    pub async fn accept(&self) -> Stream {
        loop {
            match self.listener.accept().await {
                Ok(connection) => return connection,
                Err(cause) => tracing::warn!("cannot accept a connection: {cause}"),
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }

    /// Binds anew if the socket's file was deleted.
    pub fn restore(&mut self, paths: &Paths) {
        if self.file.as_ref().is_some_and(|file| !file.is_in_place()) {
            match Self::bind(paths) {
                Ok(socket) => {
                    tracing::warn!("the socket was deleted, and is bound again");
                    *self = socket;
                }
                Err(error) => tracing::debug!("{error}"),
            }
        }
    }

    pub fn close(self) {
        if let Some(file) = self.file.filter(|file| !self.activated && file.is_in_place()) {
            // The next daemon removes it otherwise.
            let _ = fs::remove_file(file.path);
        }
    }
}

fn placed(paths: &Paths) -> Option<Placed> {
    Some(Placed::new(paths.socket(), &fs::metadata(paths.socket()).ok()?))
}
