//! A client that says who answered.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::{IpAddr, TcpStream};

#[derive(clap::Args)]
pub struct Options {
    port: u16,
    #[arg(long, default_value = "127.0.0.1")]
    address: IpAddr,
    /// Connect this many times, one after the other
    #[arg(long, default_value_t = 1)]
    times: u32,
    /// Keep the connection until the other side ends it, and then print `ended`
    #[arg(long)]
    stay: bool,
    /// Words that are only there to be seen on the command line, as a browser's flags are
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn dial(options: &Options) -> io::Result<()> {
    for _ in 0..options.times {
        let call = || -> io::Result<()> {
            let server = TcpStream::connect((options.address, options.port))?;
            let mut lines = BufReader::new(server).lines();
            println!("{}", lines.next().transpose()?.as_deref().unwrap_or("closed"));
            if options.stay {
                lines.map_while(Result::ok).for_each(drop);
                println!("ended");
            }
            Ok(())
        };
        match call() {
            Err(cause) if cause.kind() == ErrorKind::ConnectionReset => println!("reset"),
            Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => println!("refused"),
            other => other?,
        }
    }
    Ok(())
}
