//! Every kind of conversation passes through the switchboard.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use super::*;

const SERVER: &str = r#"
const http = require('http'), net = require('net'), { WebSocketServer } = require('ws');
const web = http.createServer((request, response) => {
  if (request.url === '/events') return response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: first\n\n');
  const megabytes = function* () { for (let i = 0; i < 1024; i++) yield Buffer.alloc(1 << 20, i % 251) };
  require('stream').Readable.from(megabytes()).pipe(response.writeHead(200, { 'content-length': 1 << 30 }));
}).listen(3000);
new WebSocketServer({ server: web }).on('connection', (socket) => socket.on('message', (it) => socket.send(`echo ${it}`)));
net.createServer({ allowHalfOpen: true }, (socket) => {
  let bytes = 0;
  socket.write('hello\n');
  socket.on('data', (it) => (bytes += it.length)).on('end', () => socket.end(`${bytes} bytes`));
}).listen(3001);
"#;
const WEB_SOCKET: &str = "const socket = new WebSocket('ws://localhost:3000');
    socket.onopen = () => socket.send('hi');
    socket.onmessage = ({ data }) => { console.log(data); socket.close() }";

/// Sends a request, and reads up to the end of the response's head.
fn get(path: &str) -> TcpStream {
    let mut stream = TcpStream::connect("127.0.0.1:3000").unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(next::<1>(&mut stream));
    }
    stream
}

fn next<const N: usize>(stream: &mut TcpStream) -> [u8; N] {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

#[test]
#[ignore = "needs root and .ci/programs/servers"]
fn web_sockets_events_a_greeting_a_half_close_and_a_gigabyte_arrive_whole() {
    let machine = machine();
    let human = servers::human(&machine);
    servers::link_packages(&machine);
    let [shop] = repository(&machine, &[("server.js", SERVER)]);
    let _server = command(&human, &shop, Way::Run, "node server.js").spawn();
    for number in [3000, 3001] {
        human.berth(&shop, &format!("wait {number}")).ok();
        assert_eq!(human.who(&shop, number)["switchboard"], true);
    }
    assert_eq!(human.command(&shop, "node").arg("-e").arg(WEB_SOCKET).ok(), "echo hi\n");
    assert_eq!(&next(&mut get("/events")), b"data: first\n\n");

    let mut stream = TcpStream::connect("127.0.0.1:3001").unwrap();
    assert_eq!(&next(&mut stream), b"hello\n");
    stream.write_all(&vec![7; 5_000_000]).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(stream).unwrap(), "5000000 bytes");

    let (mut download, mut megabyte) = (get("/download"), vec![0; 1 << 20]);
    for index in 0..1024 {
        download.read_exact(&mut megabyte).unwrap();
        assert!(megabyte == vec![(index % 251) as u8; 1 << 20], "megabyte {index} differs");
    }
    assert_eq!(download.read(&mut megabyte).unwrap(), 0);
}
