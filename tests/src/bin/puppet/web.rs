//! An HTTP server that says what it was sent, and clients that send exactly what a test wants.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::time::Duration;

use clap::{Args, Subcommand};

#[derive(Args)]
pub struct Address {
    port: u16,
    #[arg(long, default_value = "127.0.0.1")]
    address: IpAddr,
    /// Words that are only there to be seen on the command line, as a browser's flags are
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Subcommand)]
pub enum Role {
    /// Answer each request with this directory and the request's head, and print its first line
    Serve(Address),
    /// Send stdin, and print all that comes back. A write that fails is no error
    Talk(Address),
    /// Send one line, and exit at once
    Send(Address),
    /// Open many connections, then ask on each, and print how many got each answer
    Burst {
        count: usize,
        /// Only keep them open
        #[arg(long)]
        hold: bool,
        #[command(flatten)]
        to: Address,
    },
}

pub fn play(role: &Role) -> io::Result<()> {
    berth_tests::raise_descriptor_limit();
    let dial = |to: &Address| TcpStream::connect((to.address, to.port));
    let here = std::env::current_dir()?.display().to_string();
    match role {
        Role::Serve(on) => {
            let listener = TcpListener::bind((on.address, on.port))?;
            println!("listening");
            for client in listener.incoming().flatten() {
                let here = here.clone();
                std::thread::spawn(move || answer(&client, &here));
            }
        }
        Role::Talk(to) => {
            let (mut server, mut is_answered) = (dial(to)?, false);
            let mut sender = server.try_clone()?;
            std::thread::spawn(move || io::copy(&mut io::stdin(), &mut sender));
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = server.read(&mut buffer) {
                is_answered = true;
                io::stdout().write_all(&buffer[..length]).and_then(|()| io::stdout().flush())?;
            }
            if !is_answered {
                println!("reset");
            }
        }
        // The switchboard may already have reset it.
        Role::Send(to) => {
            drop(dial(to).and_then(|mut it| it.write_all(format!("SENT {here}\n").as_bytes())))
        }
        Role::Burst { count, hold, to } => {
            let connections = Vec::from_iter((0..*count).map(|_| dial(to)));
            println!("opened");
            if *hold {
                std::thread::sleep(Duration::from_secs(600));
            }
            let ask = |it: io::Result<TcpStream>| {
                it.and_then(|mut it| it.write_all(b"GET / HTTP/1.0\r\n\r\n").map(|()| it))
            };
            let mut tally: BTreeMap<String, usize> = BTreeMap::new();
            for asked in Vec::from_iter(connections.into_iter().map(ask)) {
                let answer = asked.and_then(io::read_to_string).unwrap_or_default();
                let from = answer.split("\r\n\r\n").nth(1).and_then(|body| body.lines().next());
                *tally.entry(from.unwrap_or("reset").into()).or_default() += 1;
            }
            tally.iter().for_each(|(from, count)| println!("{count} {from}"));
        }
    }
    Ok(())
}

fn answer(mut client: &TcpStream, here: &str) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    reader.read_line(&mut head)?;
    print!("{head}");
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let origin = head.lines().find_map(|line| line.strip_prefix("Origin: "));
    let allowed =
        origin.map(|it| format!("Access-Control-Allow-Origin: {it}\r\n")).unwrap_or_default();
    let response = match head.split(' ').nth(1).unwrap_or_default() {
        "/large" => {
            "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".into()
        }
        "/stream" => format!(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{here}\r\n",
            here.len()
        ),
        "/socket" => format!(
            "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n{here}\n"
        ),
        _ => {
            let body = format!("{here}\n{head}");
            return client.write_all(
                format!("HTTP/1.1 200 OK\r\n{allowed}Content-Length: {}\r\n\r\n{body}", body.len())
                    .as_bytes(),
            );
        }
    };
    client.write_all(response.as_bytes())?;
    if response.contains("Connection: close") {
        Ok(())
    } else {
        io::copy(&mut reader, &mut client).map(drop)
    }
}
