//! The only place that writes to stdout and stderr.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use berth_proto::error::{Cannot, ErrorBody};
use berth_proto::text::printable;
use berth_proto::{Error, Result};
use serde::Serialize;

use crate::term::render::style::{self, paint};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's result: as JSON, or as the styled text that `render` makes of it.
    pub fn result<T: Serialize>(
        self,
        value: &T,
        render: impl FnOnce(&T) -> String,
    ) -> Result<ExitCode> {
        if self.json {
            raw(serde_json::to_string_pretty(value).cannot("write JSON")? + "\n")?;
        } else {
            styled(&render(value))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    pub fn error(self, error: &Error) {
        if self.json {
            // If the error cannot be printed, there is nowhere left to say so.
            let _ = self.result(&ErrorBody { error: error.clone() }, |_| String::new());
            return;
        }
        tell(&format!("{} {}", paint(style::BAD, "error:"), printable(&error.message)));
        for line in error.hint.iter().flat_map(|hint| hint.lines()) {
            tell(&format!("  {}", printable(line)));
        }
    }
}

/// Whether anyone still reads stdout.
#[derive(PartialEq)]
pub enum Stdout {
    Open,
    Closed,
}

/// Writes to stdout exactly as given, for other programs to read.
pub fn raw(bytes: impl AsRef<[u8]>) -> Result<Stdout> {
    write(io::stdout().lock(), |out| out.write_all(bytes.as_ref()))
}

/// Like [`raw`], for a long text that its reader can start on before all of it is made.
pub fn streamed(text: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>) -> Result<Stdout> {
    write(BufWriter::with_capacity(32 << 10, io::stdout()), text)
}

/// Writes to stdout, without colour unless it is a terminal that wants it.
pub fn styled(text: &str) -> Result<Stdout> {
    write(anstream::stdout().lock(), |out| out.write_all(text.as_bytes()))
}

fn write<W: Write>(mut stream: W, text: impl FnOnce(&mut W) -> io::Result<()>) -> Result<Stdout> {
    match text(&mut stream).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Stdout::Closed),
        written => written.map(|()| Stdout::Open).cannot("write to stdout"),
    }
}

pub fn warn(message: &str) {
    tell(&format!("{} {}", paint(style::WARN, "warning:"), printable(message)));
}

/// Prints one line on stderr that is neither a result nor a problem.
pub fn note(message: &str) {
    tell(&format!("{} {}", paint(style::DIM, "berth:"), printable(message)));
}

fn tell(line: &str) {
    // A closed stderr must not fail the command.
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}
