//! No caller is ever routed to a neighbour, whatever has become of its process or its checkout.

use std::net::SocketAddr;
use std::path::PathBuf;

use berth_proto::{Name, Port, RawPath};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::callers::{AgentSigns, Browser, Client, Directory, GitCheckout, Whereabouts};
use super::connections::{Headers, Reason, address_to_dial};
use super::plan::{Destination, Line, Plan, Project, Worker};
use crate::domain::registry::CheckoutId;

/// The main checkout, a worktree beside it, and one inside it.
const ROOTS: [&str; 3] = ["/code/shop", "/code/shop-b", "/code/shop/.worktrees/c"];

fn port(number: u16) -> Port {
    Port::new(number).unwrap()
}

fn id(index: usize) -> CheckoutId {
    CheckoutId(index.to_string().into())
}

fn plan(listed: &[bool; 3], focus: usize) -> Plan {
    let name: Name = "shop".parse().unwrap();
    let checkout = |index: usize| Destination {
        id: id(index),
        project: name.clone(),
        root: RawPath(ROOTS[index].into()),
        shown: ROOTS[index].into(),
        nonce: (index > 0).then(|| format!("nonce {index}")),
        host: format!("w{index}.shop.localhost"),
        profile: format!("shop-w{index}"),
        moves: [(3000, 0), (3001, 1)]
            .map(|(number, role)| (port(number), port(11000 + 100 * index as u16 + role)))
            .into(),
        ports: Vec::new(),
        containers: vec![[172, 18, index as u8, 2].into()],
    };
    Plan {
        sockets: [].into(),
        bridges: Vec::new(),
        other_containers: [].into(),
        lines: [(port(3001), Line { focus: Some(id(focus)), ..Line::default() })].into(),
        checkouts: (0..3)
            .filter(|it| listed[*it] || *it == focus)
            .map(|it| checkout(it).into())
            .collect(),
        projects: vec![Project {
            name: name.clone(),
            root: Some(RawPath(ROOTS[0].into())),
            nonce: Some("repository".into()),
            numbers: [port(3000), port(3001)].into(),
        }],
        agents: vec![Worker { session: "a".into(), process: None, checkout: id(1) }],
        has_engine: true,
    }
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Intact,
    Exited,
    /// It was deleted, or git has lost it.
    Lost,
    /// Its repository was renamed.
    Renamed,
    /// It was removed, and another worktree now has its path.
    Replaced,
}

fn directory(index: usize, fate: Fate, below: &str) -> Directory {
    let home = if matches!(fate, Fate::Renamed) { "/moved" } else { "/code" };
    let root = |index: usize| PathBuf::from(ROOTS[index].replace("/code", home));
    let git = |own: usize| GitCheckout {
        root: root(own),
        repository: root(0),
        repository_nonce: Some("repository".into()),
        linked_nonce: (own > 0 && !matches!(fate, Fate::Replaced)).then(|| format!("nonce {own}")),
    };
    let around = [git(index)].into_iter().chain((index == 2).then(|| git(0)));
    match fate {
        Fate::Exited => Directory::Unreadable,
        Fate::Lost => Directory::Lost(root(index).join(below)),
        _ => Directory::Seen(root(index).join(below), around.collect()),
    }
}

fn outside() -> Directory {
    Directory::Seen("/home/me".into(), Vec::new())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn a_process_of_a_checkout_reaches_that_checkout_or_nothing(
        listed: [bool; 3],
        (focus, home) in (0..3_usize, 0..3_usize),
        fate in prop::sample::select(&[Fate::Intact, Fate::Exited, Fate::Lost, Fate::Renamed, Fate::Replaced]),
        below in prop::sample::select(&["", "src/deep"]),
        has_left in any::<bool>(),
    ) {
        let plan = plan(&listed, focus);
        let own = directory(home, fate, below);
        let chain = if has_left { vec![outside(), own] } else { vec![own, outside()] };
        let route = plan.route(&Client::Program(plan.whereabouts(chain)), port(3001), Headers::default());
        let is_replaced = matches!(fate, Fate::Replaced) && home > 0;
        prop_assert!(route.is_none_or(|it| it.checkout.id == id(home) && it.reason == Reason::Own && !is_replaced));
        if matches!(fate, Fate::Intact) && listed[home] {
            prop_assert!(route.is_some());
        }
    }
}

#[test]
fn only_a_caller_that_is_proved_to_be_elsewhere_follows_the_focus() {
    let plan = plan(&[true; 3], 2);
    let reached = |chain: Vec<Directory>| {
        let route =
            plan.route(&Client::Program(plan.whereabouts(chain)), port(3001), Headers::default());
        route.map(|it| it.checkout.id.clone())
    };
    assert_eq!(reached(vec![outside(), outside()]), Some(id(2)));
    assert_eq!(reached(vec![Directory::Unreadable, outside()]), None);
    assert_eq!(reached(vec![outside(), Directory::Unreadable]), None);
    assert_eq!(reached(Vec::new()), None);
}

#[test]
fn a_container_of_unknown_origin_is_put_through_only_where_there_is_no_neighbour() {
    use super::plan::Origin;
    let reached = |listed, origin| {
        let (mut plan, ip) = (plan(&listed, 0), [172, 17, 0, 2].into());
        plan.other_containers.insert(ip, origin);
        let route = plan.route(&Client::Remote(ip), port(3001), Headers::default());
        route.map(|it| it.checkout.id.clone())
    };
    assert_eq!(reached([true; 3], Origin::Elsewhere), Some(id(0)));
    assert_eq!(reached([true; 3], Origin::Unknown), None);
    assert_eq!(reached([true, false, false], Origin::Unknown), Some(id(0)));
}

#[test]
fn a_request_names_a_checkout_only_by_its_exact_host_or_its_real_port_on_loopback() {
    let plan = plan(&[true; 3], 0);
    let window = Client::Browser(Browser::Window);
    let reached = |client: &Client, origin: &str| {
        let headers = Headers { host: Some("localhost:3001"), origin: Some(origin), referer: None };
        plan.route(client, port(3001), headers).unwrap().checkout.id.clone()
    };
    for own in ["http://localhost:11100", "https://[::1]:11101", "http://W1.shop.localhost:9"] {
        assert_eq!(reached(&window, own), id(1), "{own}");
    }
    for foreign in
        ["http://evil.test:11100", "http://x.w1.shop.localhost", "null", "http://localhost"]
    {
        assert_eq!(reached(&window, foreign), id(0), "{foreign}");
    }
    assert_eq!(reached(&Client::Foreign, "http://localhost:11100"), id(0));
    assert_eq!(reached(&Client::Remote([172, 18, 2, 2].into()), "http://localhost:11100"), id(2));
    let profile = Client::Browser(Browser::Profile("shop-w2".into()));
    assert_eq!(reached(&profile, "http://localhost:11100"), id(2));
    let agent = AgentSigns { sessions: vec!["a".into()], processes: Vec::new() };
    let automated = Browser::Automated { agent, started_in: Whereabouts::Checkout(id(2)) };
    assert_eq!(reached(&Client::Browser(automated), "null"), id(1));
}

#[test]
fn only_a_checkouts_own_origin_is_translated() {
    let plan = plan(&[true; 3], 0);
    let usual = |origin| plan.checkouts[1].usual_origin(origin);
    assert_eq!(usual("http://127.0.0.1:11100").as_deref(), Some("http://127.0.0.1:3000"));
    assert_eq!(usual("http://w1.shop.localhost:11100").as_deref(), Some("http://localhost:3000"));
    assert_eq!(usual("http://localhost:11000"), None);
    assert_eq!(usual("http://evil.test:11100"), None);
}

#[test]
fn a_caller_from_the_network_is_dialled_at_its_address_and_never_on_loopback() {
    let dial = |bound: &str, dialled: &str| {
        let bound: SocketAddr = bound.parse().unwrap();
        address_to_dial(&[bound], dialled.parse().unwrap()).map(|it| it.to_string())
    };
    assert_eq!(dial("0.0.0.0:11000", "192.0.2.1:3000").as_deref(), Some("192.0.2.1:11000"));
    assert_eq!(dial("[::]:11000", "192.0.2.1:3000").as_deref(), Some("192.0.2.1:11000"));
    assert_eq!(dial("127.0.0.1:11000", "192.0.2.1:3000"), None);
    assert_eq!(dial("0.0.0.0:11000", "[2001:db8::1]:3000"), None);
    assert_eq!(dial("127.0.0.1:11000", "[::1]:3000").as_deref(), Some("127.0.0.1:11000"));
    assert_eq!(dial("[::]:11000", "127.0.0.1:3000").as_deref(), Some("[::1]:11000"));
}
