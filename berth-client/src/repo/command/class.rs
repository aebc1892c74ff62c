//! Deciding, for each server of a command, whether it ends up on a port of this checkout.

use berth_proto::Port;
use berth_proto::records::Variables;
use berth_tools::{Argument, Variable};

use super::server::{Reach, SecondPort, Server};
use super::value::{Value, Written, stepped};

/// What berth has to give to a command.
pub struct Offer<'a> {
    pub port: Port,
    /// The role that was claimed. There is none for a dynamic port.
    pub role: Option<&'a str>,
    /// The variables that berth sets for the command, `PORT` among them.
    pub variables: &'a Variables,
}

#[derive(Debug, PartialEq)]
pub enum Class {
    Moved(Port, Means),
    WillNotMove(Cause),
    /// It gets `PORT`, and berth cannot tell what it does with it.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub enum Means {
    /// This argument is added to the command.
    Added(Argument, Reach),
    /// The value of the typed argument at this index is replaced.
    Replaced(Argument, usize),
    /// This variable of the tool's own is set.
    Set(Variable),
    /// The command, the config or the program reads this variable, which berth sets anyway.
    Reads(String),
    /// The port that is written happens to be the claimed one.
    AlreadyThere,
}

#[derive(Debug, PartialEq)]
pub enum Cause {
    /// Its port is a number that berth cannot overrule. [`Server::port`] says where it is written.
    Fixed,
    /// This program keeps the variable that it reads from reaching it.
    Dropped(&'static str),
    /// A Procfile's runner puts it on this port, which is not the checkout's.
    Stepped(Port),
    /// It takes the claimed port, which another of the command's servers should have or takes too.
    TakesAnothersPort,
}

/// Returns the class of each of `servers`, in their order.
pub fn classify(servers: &[Server], offer: &Offer<'_>) -> Vec<Class> {
    let meant = meant_for(servers, offer);
    let class = |(index, server)| classify_one(server, offer, Some(index) == meant);
    let mut classes: Vec<Class> = servers.iter().enumerate().map(class).collect();

    let takes_it = |class: &Class| matches!(class, Class::Moved(port, _) if *port == offer.port);
    let takers = classes.iter().filter(|class| takes_it(class)).count();
    for (index, class) in classes.iter_mut().enumerate().filter(|(_, class)| takes_it(class)) {
        // A server that is given the port by a flag or a variable keeps it, as it always has.
        let only_reads = matches!(class, Class::Moved(_, Means::Reads(_)));
        if Some(index) != meant || takers > 1 && only_reads {
            *class = Class::WillNotMove(Cause::TakesAnothersPort);
        }
    }
    classes
}

/// Returns the index of the server that the claimed port is for.
fn meant_for(servers: &[Server], offer: &Offer<'_>) -> Option<usize> {
    let rank = |server: &Server| {
        let role = server.tool.and_then(|tool| tool.server()).map(|row| row.role);
        let is_store = matches!(role, Some("db" | "cache")) && role != offer.role;
        let value = server.port();
        let variable = value.and_then(|it| it.variable.as_deref());
        let has_another = value.is_some_and(|it| it.step > 0)
            || variable.and_then(|name| offer.port_in(name)).is_some_and(|it| it != offer.port);
        let is_told = server.argument.is_some() && variable.is_some();
        (
            has_another,
            is_store,
            server.reach.is_none(),
            !is_told,
            role != offer.role,
            variable.is_none(),
        )
    };
    let certain = servers.iter().enumerate().filter(|(_, server)| server.is_certain());
    certain.min_by_key(|(_, server)| rank(server)).map(|(index, _)| index)
}

fn classify_one(server: &Server, offer: &Offer<'_>, is_meant: bool) -> Class {
    let Some(value) = server.port().filter(|_| !server.is_on_socket) else { return Class::Unknown };
    let unaided = unaided(server, value, offer);
    let row = server.tool.and_then(|tool| tool.server());
    // A config's use of a variable is only a pattern that berth has seen, so a flag is surer.
    let is_sure = server.argument.is_some() || row.is_some_and(|row| row.reads_port);
    if matches!(unaided, Class::Moved(..)) && is_sure {
        return unaided;
    }
    let means = is_meant.then(|| means(server, value)).flatten();
    means.map_or(unaided, |means| Class::Moved(offer.port, means))
}

/// Returns the class of a server to whose command berth adds nothing.
fn unaided(server: &Server, value: &Value, offer: &Offer<'_>) -> Class {
    let is_unchecked = server.tool.is_some() && server.checked_row().is_none();
    if is_unchecked && value.written == Written::Default {
        return Class::Unknown;
    }
    let offered = value.variable.as_ref().and_then(|name| Some((name, offer.port_in(name)?)));
    match (offered, value.dropped_by) {
        (Some(_), Some(program)) => Class::WillNotMove(Cause::Dropped(program)),
        (Some((name, port)), None) if value.step == 0 => {
            Class::Moved(port, Means::Reads(name.clone()))
        }
        (Some((_, port)), None) => stepped(port, value.step)
            .map_or(Class::Unknown, |port| Class::WillNotMove(Cause::Stepped(port))),
        // The user may set a variable that berth does not.
        (None, _) if value.variable.is_some() => Class::Unknown,
        (None, _) if value.number == Some(offer.port) => {
            Class::Moved(offer.port, Means::AlreadyThere)
        }
        (None, _) if value.number.is_none() && value.written != Written::Default => Class::Unknown,
        (None, _) => Class::WillNotMove(Cause::Fixed),
    }
}

/// Returns what berth can add to put a server on the claimed port.
fn means(server: &Server, value: &Value) -> Option<Means> {
    let row = server.checked_row()?;
    let argument = row.host_argument.filter(|_| server.host.is_some()).or(row.argument);
    if value.written == Written::Typed {
        return Some(Means::Replaced(argument?, server.typed_at?)).filter(|_| row.needs_port);
    }
    let can_add = server.argument.is_none() || row.last_flag_wins;
    let added = argument.zip(server.reach).filter(|_| can_add);
    let variable =
        row.variable.filter(|it| server.argument.is_none() && server.barrier(it.name).is_none());
    added.map(|(argument, reach)| Means::Added(argument, reach)).or(variable.map(Means::Set))
}

/// How a second port is moved.
#[derive(Debug, PartialEq)]
pub enum SecondMeans {
    Added(&'static str, Reach),
    Set(Variable),
}

/// Returns how a second port can be moved, if it can.
pub fn second_means(server: &Server, second: &SecondPort) -> Option<SecondMeans> {
    if second.argument.is_some() || server.tool.is_some() && server.checked_row().is_none() {
        return None;
    }
    let added = second.row.flag.zip(server.reach).map(|(flag, at)| SecondMeans::Added(flag, at));
    added.or(second
        .row
        .variable
        .filter(|it| server.barrier(it.name).is_none())
        .map(SecondMeans::Set))
}

impl Offer<'_> {
    fn port_in(&self, variable: &str) -> Option<Port> {
        self.variables.get(variable)?.parse().ok()
    }
}
