//! Where servers listen now. The kernel is asked, because the plan may be older than a server.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_proto::Port;
use nix::unistd::geteuid;

use crate::observe::Host;
use crate::observe::platform::{Platform, Socket};

/// How long a port's listeners are believed.
const BELIEVED_FOR: Duration = Duration::from_millis(100);

pub struct Servers {
    pub host: Arc<Host>,
    known: RefCell<HashMap<Port, (Instant, Vec<Socket>)>>,
}

impl Servers {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, known: RefCell::default() }
    }

    /// There are none if another user has a listener on the port. Root's may be a container's
    /// forwarder, and the plan leaves out the ports where it is not.
    pub fn on(&self, port: Port) -> Vec<Socket> {
        let mut known = self.known.borrow_mut();
        known.retain(|_, (since, sockets)| since.elapsed() < BELIEVED_FOR && !sockets.is_empty());
        let look = || {
            let sockets = self.host.sockets(port.into()).unwrap_or_default();
            let is_own = sockets
                .iter()
                .filter_map(|it| it.uid)
                .all(|uid| uid == 0 || uid == geteuid().as_raw());
            (Instant::now(), if is_own { sockets } else { Vec::new() })
        };
        known.entry(port).or_insert_with(look).1.clone()
    }
}
