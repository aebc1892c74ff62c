//! What decides a port.

use berth_proto::Port;

use crate::repo::findings::Place;

/// A port as it is written somewhere: a number, a variable, or a variable with a fallback.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// What it comes to without berth.
    pub number: Option<Port>,
    /// The variable from outside the command that overrides the number.
    pub variable: Option<String>,
    /// The program that keeps that variable from arriving, such as turbo or sudo.
    pub dropped_by: Option<&'static str>,
    /// What a Procfile's runner adds to that variable on the way.
    pub step: u16,
    pub written: Written,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Written {
    /// It is written nowhere: it is the tool's default.
    Default,
    /// It is on berth's own command line.
    Typed,
    /// It is an argument of a command in a file.
    Argument(Place),
    /// It is assigned to a variable in a file.
    Assignment(Place),
    Config {
        place: Place,
        key: &'static str,
    },
    Source(Place),
}

impl Value {
    pub fn new(number: Option<Port>, variable: Option<&str>, written: Written) -> Self {
        Self { number, variable: variable.map(Into::into), dropped_by: None, step: 0, written }
    }

    pub fn place(&self) -> Option<&Place> {
        match &self.written {
            Written::Default | Written::Typed => None,
            Written::Argument(place)
            | Written::Assignment(place)
            | Written::Config { place, .. }
            | Written::Source(place) => Some(place),
        }
    }
}

/// Returns the port that a Procfile's runner makes of `port`.
pub fn stepped(port: Port, step: u16) -> Option<Port> {
    Port::new(port.get().checked_add(step)?)
}
