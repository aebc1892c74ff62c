//! Whether any mover will reach the program that a command comes down to.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use berth_disk::paths::Paths;
use berth_programs::{Call, Kind, Runtime};

use crate::env::movers::filter;
use crate::mover::Mover;
use crate::programs;

/// Whether it is known to be beyond them all, so that only `PORT` or its flag can move it.
pub fn is_beyond(call: &Call<String>, here: &Path) -> bool {
    let tool = call.tool.or(call.interpreter);
    let is_by_path = call.interpreter.is_none() && call.word.contains('/');
    let file = match call.interpreter {
        Some(interpreter) => programs::find(interpreter.name),
        None if is_by_path => Some(here.join(&call.directory).join(call.word)),
        None => programs::find(call.word),
    };
    let may_serve = match tool {
        Some(tool) => matches!(tool.kind, Kind::Server(_) | Kind::Interpreter(_)),
        // It is likely to be the project's own program.
        None => is_by_path && file.as_deref().is_some_and(is_compiled),
    };
    may_serve
        && match Mover::chosen() {
            Some(Mover::Library) => {
                file.is_some_and(|it| filter::bypasses_libc(&it))
                    && !Paths::from_env().is_ok_and(|paths| filter::is_allowed(&paths))
            }
            Some(Mover::Preloads) => tool.is_none_or(|it| it.runtime == Runtime::Native),
            None => false,
        }
}

fn is_compiled(file: &Path) -> bool {
    const ELF_AND_MACH_O: [&[u8; 4]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    let mut start = [0; 4];
    File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok()
        && ELF_AND_MACH_O.contains(&&start)
}
