//! Answering the switchboard's question about each connection.

use std::sync::Arc;
use std::sync::mpsc;

use berth_proto::Port;

use super::link::{Incoming, Sender};
use crate::domain::isolation::connections::{Client, Destination};
use crate::domain::registry::CheckoutId;
use crate::engine::Engine;
use crate::locks::lock;
use crate::observe::clients::Search;
use crate::switchboard::protocol::{Order, Target};

/// How many calls may wait for a slow answer. Later ones are reset.
const SLOW_LANE: usize = 512;

/// Returns what answers each call. One that needs a search of every process, or a new look at
/// the servers, goes to a second thread, so that it holds up no other.
pub fn answerer(engine: Arc<Engine>) -> impl FnMut(Incoming, &Sender) + Send + 'static {
    let (slow_lane, waiting) = mpsc::sync_channel::<(Incoming, Sender)>(SLOW_LANE);
    let slow_engine = engine.clone();
    let answer_slowly = move || {
        for (incoming, sender) in waiting {
            reply(incoming, &sender, slow_engine.destination_at_length(incoming));
        }
    };
    if let Err(cause) = std::thread::Builder::new().name("calls".into()).spawn(answer_slowly) {
        tracing::warn!("cannot start a thread for the switchboard's calls: {cause}");
    }
    move |incoming, sender| {
        let client = engine.client(incoming, Search::Likely);
        let destination = client.as_ref().and_then(|client| engine.destination(client, incoming));
        let is_final = destination.is_some() || (client.is_some() && engine.has_focus(incoming));
        if is_final || slow_lane.try_send((incoming, sender.clone())).is_err() {
            reply(incoming, sender, destination);
        }
    }
}

fn reply(Incoming { call, .. }: Incoming, sender: &Sender, destination: Option<Destination>) {
    let target = destination.map(|Destination { address, follows }| Target {
        address,
        follows: follows.map(|checkout| checkout.0),
    });
    // A link that has ended resets its waiting connections by itself.
    let _ = sender.send(&Order::Connect { call, target });
}

impl Engine {
    fn client(&self, Incoming { from, to, .. }: Incoming, search: Search) -> Option<Client> {
        self.router.clients.find(&self.scanner.host, from, to, search)
    }

    fn has_focus(&self, incoming: Incoming) -> bool {
        self.focus_for(incoming).is_some()
    }

    fn focus_for(&self, incoming: Incoming) -> Option<CheckoutId> {
        lock(&self.router.lines).get(&Port::new(incoming.to.port())?)?.clone()
    }

    fn destination(&self, client: &Client, incoming: Incoming) -> Option<Destination> {
        let focus = self.focus_for(incoming);
        self.view(|world| world.connection(client, incoming.to, focus.as_ref())).ok()?
    }

    fn destination_at_length(&self, incoming: Incoming) -> Option<Destination> {
        let likely = self.client(incoming, Search::Likely);
        let client = likely.or_else(|| self.client(incoming, Search::Everywhere))?;
        // A project's first server may have come up since the last look, and taken the focus.
        if !self.has_focus(incoming) {
            self.reroute();
        }
        self.destination(&client, incoming)
    }
}
