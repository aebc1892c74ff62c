//! Sockets, from the tables that `netstat` reads: `net.inet.tcp.pcblist_n` and its like for UDP.
//!
//! Up to macOS 15 it shows every user's sockets without root. From macOS 27 it shows a program only
//! its own, and the sockets are then gathered from the descriptors of this user's processes.
//!
//! Between a header and a trailer,
//! each socket is a run of records that start with their length and kind. Releases add fields
//! at a record's end, and new kinds. The offsets are those of XNU's `xinpcb_n` and `xsocket_n`,
//! which are packed to four bytes.

use std::io;
use std::net::{IpAddr, SocketAddr};

use crate::domain::policy::range::Range;
use crate::observe::platform::Socket;

/// Each protocol counts its own sockets, so this bit keeps the ids of UDP apart from those of TCP.
pub const UDP_ID: u64 = 1 << 63;

/// `struct xinpgen`. Every record is longer.
const HEADER_BYTES: usize = 24;
const COUNT: usize = 4;
const RECORD_ALIGNMENT: usize = 8;
const KIND: usize = 4;

/// `struct xinpcb_n`, which opens a socket's run.
mod inpcb {
    pub const KIND: u32 = 0x10;
    pub const FOREIGN_PORT: usize = 16;
    pub const LOCAL_PORT: usize = 18;
    /// Counts the sockets made since boot, so it is never reused as a kernel address is.
    pub const GENERATION: usize = 28;
    pub const VERSIONS: usize = 44;
    pub const LOCAL_IPV6: usize = 64;
    pub const LOCAL_IPV4: usize = 76;
    pub const INP_IPV6: u8 = 0x2;
}

/// `struct xsocket_n`.
mod xsocket {
    pub const KIND: u32 = 0x1;
    pub const OPTIONS: usize = 20;
    pub const UID: usize = 64;
    pub const LAST_PID: usize = 68;
    pub const SO_ACCEPTCONN: u32 = 0x2;
}

/// A table that cannot be read whole is an error: a listener left out would look free.
pub fn listening(table: &[u8], ports: Range) -> io::Result<Vec<Socket>> {
    let is_listener = |ends: Ends, accepts: bool| accepts && ends.foreign == 0;
    let mut sockets = read(table, is_listener)
        .ok_or_else(|| io::Error::other("net.inet.tcp.pcblist_n has an unknown layout"))?;
    sockets.retain(|socket| socket.is_in(ports));
    Ok(sockets)
}

/// The sockets in the table of UDP that take datagrams from anyone.
pub fn unconnected(table: &[u8], ports: Range) -> io::Result<Vec<Socket>> {
    let sockets = read(table, |ends, _| ends.foreign == 0)
        .ok_or_else(|| io::Error::other("net.inet.udp.pcblist_n has an unknown layout"))?;
    let sockets = sockets.into_iter().filter(|socket| socket.is_in(ports));
    Ok(sockets.map(|socket| Socket { id: socket.id | UDP_ID, ..socket }).collect())
}

/// The socket at `from` that is connected to the port `to`. IPv4 and IPv6 each give out their own
/// ephemeral ports, so the address must match too.
pub fn connected(table: &[u8], from: SocketAddr, to: u16) -> Option<Socket> {
    let sockets = read(table, |ends, _| ends == Ends { local: from.port(), foreign: to })?;
    sockets.into_iter().find(|socket| socket.address.ip().to_canonical() == from.ip())
}

/// Whether the table leaves out other processes' sockets: it counts some, and describes none but
/// those of `own_pid`. The count is no exact one, since a whole table may hold a few less.
pub fn is_hidden(table: &[u8], own_pid: u32) -> bool {
    let (Some(counted), Some(described)) = (number(table, COUNT), read(table, |_, _| true)) else {
        return false;
    };
    counted as usize > described.len() && described.iter().all(|socket| socket.pid == Some(own_pid))
}

/// A socket as libproc describes it, behind one descriptor of one process.
#[derive(Clone)]
pub struct Described {
    pub socket: Socket,
    pub foreign_port: u16,
    pub accepts: bool,
}

impl Described {
    /// The address in an `in_sockinfo`, whose port is in network order.
    pub fn address(versions: u8, local: [u8; 16], port: i32) -> SocketAddr {
        let [.., a, b, c, d] = local;
        let ip =
            if versions & inpcb::INP_IPV6 == 0 { [a, b, c, d].into() } else { IpAddr::from(local) };
        SocketAddr::new(ip, Self::port(port))
    }

    pub fn port(port: i32) -> u16 {
        u16::from_be(port as u16)
    }

    pub fn is_listener(&self) -> bool {
        self.socket.id & UDP_ID == 0 && self.accepts && self.foreign_port == 0
    }

    pub fn is_unconnected_udp(&self) -> bool {
        self.socket.id & UDP_ID != 0 && self.foreign_port == 0
    }

    pub fn is_between(&self, ends: Ends) -> bool {
        self.socket.id & UDP_ID == 0
            && Ends { local: self.socket.address.port(), foreign: self.foreign_port } == ends
    }
}

/// The sockets on these ports, each once however many descriptors lead to it.
pub fn distinct(described: impl Iterator<Item = Described>, ports: Range) -> Vec<Socket> {
    let mut sockets: Vec<Socket> =
        described.map(|it| it.socket).filter(|it| it.is_in(ports)).collect();
    sockets.sort_by_key(|socket| socket.id);
    sockets.dedup_by_key(|socket| socket.id);
    sockets
}

/// A socket's two ports.
#[derive(Clone, Copy, PartialEq)]
pub struct Ends {
    pub local: u16,
    pub foreign: u16,
}

/// `wanted` is given each socket's ports, and whether it accepts connections.
fn read(table: &[u8], wanted: impl Fn(Ends, bool) -> bool) -> Option<Vec<Socket>> {
    let mut rest = table.get(HEADER_BYTES..)?;
    let (mut sockets, mut opened) = (Vec::new(), None);
    while !rest.is_empty() {
        let length = number(rest, 0)? as usize;
        if length <= HEADER_BYTES {
            return (length == HEADER_BYTES && opened.is_none()).then_some(sockets);
        }
        let record = rest.get(..length)?;
        match number(record, KIND)? {
            inpcb::KIND => opened = Some(record),
            xsocket::KIND => {
                let pcb = opened.take()?;
                let accepts = number(record, xsocket::OPTIONS)? & xsocket::SO_ACCEPTCONN != 0;
                let port = |offset| field(pcb, offset).map(u16::from_be_bytes);
                let ends =
                    Ends { local: port(inpcb::LOCAL_PORT)?, foreign: port(inpcb::FOREIGN_PORT)? };
                if wanted(ends, accepts) {
                    sockets.push(described(pcb, record)?);
                }
            }
            _ => {}
        }
        rest = rest.get(length.next_multiple_of(RECORD_ALIGNMENT)..)?;
    }
    // Only the table of a machine without sockets has no trailer.
    (table.len() == HEADER_BYTES).then_some(sockets)
}

fn described(pcb: &[u8], socket: &[u8]) -> Option<Socket> {
    // A socket on `[::]` that takes IPv4 too has both flags.
    let ip = match pcb.get(inpcb::VERSIONS)? & inpcb::INP_IPV6 {
        0 => IpAddr::from(field::<4>(pcb, inpcb::LOCAL_IPV4)?),
        _ => IpAddr::from(field::<16>(pcb, inpcb::LOCAL_IPV6)?),
    };
    Some(Socket {
        id: u64::from_ne_bytes(field(pcb, inpcb::GENERATION)?),
        address: SocketAddr::new(ip, u16::from_be_bytes(field(pcb, inpcb::LOCAL_PORT)?)),
        uid: Some(number(socket, xsocket::UID)?),
        pid: Some(number(socket, xsocket::LAST_PID)?).filter(|pid| *pid != 0),
    })
}

fn field<const N: usize>(record: &[u8], offset: usize) -> Option<[u8; N]> {
    record.get(offset..)?.first_chunk().copied()
}

fn number(record: &[u8], offset: usize) -> Option<u32> {
    field(record, offset).map(u32::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::properties::seeded;

    const LISTENING: u32 = 0x2 | 0x4;
    const NOT_LISTENING: u32 = 0x4;

    fn record(kind: u32, length: usize, body: &[&[u8]]) -> Vec<u8> {
        let mut bytes = [(length as u32).to_ne_bytes(), kind.to_ne_bytes()].concat();
        bytes.extend(body.concat());
        bytes.resize(length.next_multiple_of(8), 0xee);
        bytes
    }

    /// One socket's records, written field by field. `growth` is what a later release adds.
    fn run(socket: &Socket, options: u32, foreign_port: u16, growth: usize) -> Vec<u8> {
        let (versions, local) = match socket.address.ip() {
            IpAddr::V4(ip) => (1, [&[0; 12][..], &ip.octets()].concat()),
            IpAddr::V6(ip) => (if ip.is_unspecified() { 3 } else { 2 }, ip.octets().into()),
        };
        let (pointer, flags, foreign) = ([0xaa; 8], [0xbb; 8], [0; 16]);
        let ports = [foreign_port.to_be_bytes(), socket.address.port().to_be_bytes()].concat();
        let (id, protocol) = (socket.id.to_ne_bytes(), [versions, 64, 6, 0]);
        let pcb = [&pointer[..], &ports, &pointer, &id, &flags, &protocol, &foreign, &local];
        let owner = [socket.uid, socket.pid].map(|it| it.unwrap_or(0).to_ne_bytes()).concat();
        let (stream, queues) = ([1, 0, 0, 0], [0xcc; 40]);
        let xsocket = [&pointer[..], &stream, &options.to_ne_bytes(), &queues, &owner];
        let others = [(0x2, 32), (0x4, 32), (0x8, 136), (0x20, 204 + growth)];
        let others = others.map(|(kind, length)| record(kind, length, &[])).concat();
        [record(0x10, 104, &pcb), record(0x1, 76 + growth, &xsocket), others].concat()
    }

    fn table(runs: &[Vec<u8>]) -> Vec<u8> {
        let header = record(runs.len() as u32, 24, &[]);
        [&header[..], &runs.concat(), &header].concat()
    }

    fn socket(id: u64, address: &str, uid: u32, pid: Option<u32>) -> Socket {
        Socket { id, address: address.parse().unwrap(), uid: Some(uid), pid }
    }

    #[test]
    fn every_users_listeners_are_seen_and_no_connection_is() {
        let listeners = [
            socket(1, "127.0.0.1:3000", 501, Some(70)),
            socket(2, "[::1]:3000", 502, Some(80)),
            socket(3, "[::]:22", 0, None),
        ];
        let mut runs: Vec<_> = listeners.iter().map(|it| run(it, LISTENING, 0, 28)).collect();
        runs.insert(1, run(&socket(4, "127.0.0.1:3000", 501, Some(70)), NOT_LISTENING, 50000, 28));
        runs.push(run(&socket(5, "0.0.0.0:4000", 501, Some(90)), NOT_LISTENING, 0, 28));

        assert_eq!(listening(&table(&runs), Range::ALL).unwrap(), listeners);
        assert_eq!(listening(&table(&runs), Range::new(3000, 3000)).unwrap(), listeners[..2]);
        assert_eq!(listening(&record(0, 24, &[]), Range::ALL).unwrap(), []);
    }

    #[test]
    fn a_table_that_counts_sockets_and_describes_only_ours_is_hidden() {
        let (ours, theirs) =
            (socket(1, "127.0.0.1:50000", 501, Some(70)), socket(2, "[::]:22", 0, Some(1)));
        let counting = |count, sockets: &[&Socket]| {
            let runs: Vec<_> = sockets.iter().map(|it| run(it, LISTENING, 0, 0)).collect();
            [record(count, 24, &[]), runs.concat(), record(count, 24, &[])].concat()
        };
        let captured_on_27 = counting(100, &[]);
        assert_eq!(captured_on_27.len(), 48);
        assert!(is_hidden(&captured_on_27, 70));
        assert!(is_hidden(&counting(100, &[&ours]), 70));
        assert!(!is_hidden(&counting(4, &[&ours, &theirs]), 70));
        assert!(!is_hidden(&counting(0, &[]), 70));
    }

    #[test]
    fn descriptors_stand_in_for_a_hidden_table() {
        let port = i32::from(3000_u16.to_be());
        let mapped = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 127, 0, 0, 1];
        assert_eq!(Described::address(1, mapped, port).to_string(), "127.0.0.1:3000");
        assert_eq!(Described::address(3, [0; 16], port).to_string(), "[::]:3000");

        let held = |id, pid, foreign_port, accepts| Described {
            socket: socket(id, "127.0.0.1:3000", 501, Some(pid)),
            foreign_port,
            accepts,
        };
        let (master, worker) = (held(1, 70, 0, true), held(1, 71, 0, true));
        let all =
            [master.clone(), held(2, 71, 50000, false), worker, held(1 | UDP_ID, 72, 0, false)];
        let ids = |wanted: &dyn Fn(&Described) -> bool| -> Vec<u64> {
            distinct(all.iter().filter(|it| wanted(it)).cloned(), Range::ALL)
                .iter()
                .map(|it| it.id)
                .collect()
        };
        assert_eq!(ids(&Described::is_listener), [master.socket.id]);
        assert_eq!(ids(&Described::is_unconnected_udp), [1 | UDP_ID]);
        assert_eq!(ids(&|it| it.is_between(Ends { local: 3000, foreign: 50000 })), [2]);
    }

    #[test]
    fn a_udp_socket_counts_unless_it_is_connected() {
        let open = socket(1, "0.0.0.0:8125", 501, Some(70));
        let client = socket(2, "127.0.0.1:50000", 501, Some(80));
        let table = table(&[run(&open, NOT_LISTENING, 0, 0), run(&client, NOT_LISTENING, 53, 0)]);
        assert_eq!(unconnected(&table, Range::ALL).unwrap(), [Socket { id: 1 | UDP_ID, ..open }]);
    }

    #[test]
    fn a_caller_is_told_from_the_servers_end_of_its_connection() {
        let (caller, accepted) = (
            socket(1, "127.0.0.1:50000", 501, Some(70)),
            socket(2, "127.0.0.1:3000", 501, Some(80)),
        );
        let table = table(&[
            run(&accepted, NOT_LISTENING, 50000, 28),
            run(&caller, NOT_LISTENING, 3000, 28),
        ]);
        assert_eq!(connected(&table, caller.address, 3000), Some(caller));
        for other in ["127.0.0.1:50001", "[::1]:50000"] {
            assert_eq!(connected(&table, other.parse().unwrap(), 3000), None);
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_table_is_read_whole_or_not_at_all(
            fields in prop::collection::vec(any::<(u64, IpAddr, u16, u32)>(), 1..4),
            growth in 0..40usize,
            cut: prop::sample::Index,
        ) {
            let sockets: Vec<_> = fields.into_iter().map(|(id, ip, port, uid)| {
                Socket { id, address: (ip, port).into(), uid: Some(uid), pid: Some(7) }
            }).collect();
            let runs: Vec<_> = sockets.iter().map(|it| run(it, LISTENING, 0, growth)).collect();
            let table = table(&runs);
            prop_assert_eq!(listening(&table, Range::ALL).unwrap(), sockets);
            let cut = HEADER_BYTES + 1 + cut.index(table.len() - 2 * HEADER_BYTES);
            prop_assert!(listening(&table[..cut], Range::ALL).is_err());
        }

        #[test]
        fn a_damaged_table_yields_no_more_than_it_held(at: prop::sample::Index, byte: u8) {
            let mut table = table(&[run(&socket(1, "[::]:80", 0, None), LISTENING, 0, 0)]);
            *at.get_mut(&mut table) = byte;
            prop_assert!(listening(&table, Range::ALL).unwrap_or_default().len() <= 1);
        }
    }
}
