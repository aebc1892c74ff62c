//! `env` templates: text in which `{role}` stands for that role's port, and `{checkout}` for
//! the checkout's name.

use berth_proto::{Name, Port};

/// In a project that has an extra of this name, it stands for that extra's port.
pub const CHECKOUT: &str = "checkout";

enum Piece<'a> {
    Text(&'a str),
    Role(Name),
}

/// `${NAME}` and braces around anything but a name are text.
fn pieces(template: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        let role = after.split_once('}').and_then(|(name, tail)| Some((name.parse().ok()?, tail)));
        pieces.push(Piece::Text(before));
        let (piece, tail) = match role {
            Some((role, tail)) if !before.ends_with('$') => (Piece::Role(role), tail),
            _ => (Piece::Text("{"), after),
        };
        pieces.push(piece);
        rest = tail;
    }
    pieces.push(Piece::Text(rest));
    pieces
}

pub fn roles(template: &str) -> impl Iterator<Item = Name> {
    pieces(template).into_iter().filter_map(|piece| match piece {
        Piece::Role(role) => Some(role),
        Piece::Text(_) => None,
    })
}

/// The template with its ports, or none if it names a role that has no port.
pub fn fill(
    template: &str,
    checkout: &str,
    port_of: impl Fn(&Name) -> Option<Port>,
) -> Option<String> {
    let filled = pieces(template).into_iter().map(|piece| match piece {
        Piece::Text(text) => Some(text.to_owned()),
        Piece::Role(role) => {
            let name = (role.as_str() == CHECKOUT).then(|| checkout.to_owned());
            port_of(&role).map(|port| port.to_string()).or(name)
        }
    });
    filled.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::properties::seeded;

    fn api_only(role: &Name) -> Option<Port> {
        Port::new(11001).filter(|_| role.as_str() == "api")
    }

    #[test]
    fn only_roles_are_filled() {
        let filled = fill(r#"{"url":"http://${HOST}:{api}"}"#, "main", api_only);
        assert_eq!(filled.unwrap(), r#"{"url":"http://${HOST}:11001"}"#);
        assert_eq!(fill("{apy}", "main", api_only), None);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn text_around_a_role_is_kept(before in "[{ '\n$é]*[ {]", after in "[{} $é]*") {
            let filled = fill(&format!("{before}{{api}}{after}"), "main", api_only);
            prop_assert_eq!(filled, Some(format!("{before}11001{after}")));
        }
    }
}
