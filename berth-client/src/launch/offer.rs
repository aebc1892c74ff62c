//! Whether a repository has a port that only isolation would move.

use std::ffi::OsString;
use std::path::Path;

use berth_proto::records::Variables;
use berth_proto::{Name, Port};

use super::run::advice::isolation_would_move;
use crate::repo::apps::App;
use crate::repo::command::Analysis;
use crate::repo::command::class::{Offer, classify};
use crate::repo::scan::Reading;
use crate::repo::scan::served::Served;

/// Any port would do, since only the means by which a server gets it matter.
const SOME_PORT: u16 = 11000;

/// Such a port of the checkout at `root`, if there is one.
pub fn immovable_port(root: &Path) -> Option<Port> {
    let reading = Reading::near(root, root);
    let (served, clients) = (reading.served(), reading.clients());
    // A flag can move a server, but not the proxy or the test config that names its port.
    let is_named = |it: &&Served| {
        clients.iter().any(|client| client.port == it.port && client.variable.is_none())
    };
    let mut preloadable = served.iter().filter(|it| it.has_preload());
    in_start_command(root).or_else(|| {
        preloadable.find(|it| it.is_fixed_in_source() || is_named(it)).map(|it| it.port)
    })
}

fn in_start_command(root: &Path) -> Option<Port> {
    let by_procfile = || root.join("Procfile").is_file().then(|| vec!["foreman", "start"]);
    let command = App::at(root, ".", Name::web()).command.or_else(by_procfile)?;
    let analysis = Analysis::of(&command.into_iter().map(OsString::from).collect::<Vec<_>>(), root);
    let port = Port::new(SOME_PORT)?;
    let variables = Variables::from([("PORT".into(), port.to_string())]);
    let classes =
        classify(&analysis.servers, &Offer { port, role: Some("web"), variables: &variables });
    let mut classed = analysis.servers.iter().zip(&classes);
    classed.find_map(|(server, class)| {
        server.port()?.number.filter(|_| isolation_would_move(server, class))
    })
}
