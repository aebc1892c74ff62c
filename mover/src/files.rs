//! The movers' files, as the client installs them.

use crate::{MOVERS_MARK, PATH_ROOM, STATE_MARK};

pub const LIBRARY: &str = "libberth.so";
pub const NODE: &str = "berth.cjs";
pub const PYTHON_DIRECTORY: &str = "python";
pub const RUBY: &str = "berth.rb";

/// Whether there is a library for this system.
pub const HAS_LIBRARY: bool = cfg!(has_library);

#[cfg(has_library)]
const COMPILED: &[(&str, &[u8])] = &[
    (crate::FILTER, include_bytes!(concat!(env!("OUT_DIR"), "/berth-filter"))),
    (LIBRARY, include_bytes!(concat!(env!("OUT_DIR"), "/libberth.so"))),
];
#[cfg(not(has_library))]
const COMPILED: &[(&str, &[u8])] = &[];

const PRELOADS: [(&str, &str); 3] = [
    (NODE, include_str!("../preloads/berth.cjs")),
    ("python/sitecustomize.py", include_str!("../preloads/sitecustomize.py")),
    (RUBY, include_str!("../preloads/berth.rb")),
];

/// The paths that each mover has written into it. A variable would not do, because task runners
/// drop the ones that they do not know. Neither path may need quoting in any language.
pub struct Places<'a> {
    /// The daemon's state directory.
    pub state: &'a str,
    /// The directory that the movers are installed in.
    pub movers: &'a str,
}

impl Places<'_> {
    fn marks(&self) -> [(&'static str, &str); 2] {
        [(STATE_MARK, self.state), (MOVERS_MARK, self.movers)]
    }

    /// The name and contents of each preload.
    pub fn preloads(&self) -> Vec<(&'static str, Vec<u8>)> {
        let place = |text: String, (mark, path)| text.replace(mark, path);
        let placed = |source: &str| self.marks().into_iter().fold(source.into(), place);
        PRELOADS.into_iter().map(|(name, source)| (name, placed(source).into())).collect()
    }

    /// The name and contents of the filter and of the library. There are none for some systems, or
    /// if a path is too long for them.
    pub fn compiled(&self) -> Option<Vec<(&'static str, Vec<u8>)>> {
        let placed = |(name, bytes): &(_, &[u8])| {
            let mut bytes = bytes.to_vec();
            for (mark, path) in self.marks() {
                let is_room = |it: &[u8]| it[0] == b'@' && it.starts_with(mark.as_bytes());
                let start = bytes.windows(PATH_ROOM).position(is_room)?;
                let room = &mut bytes[start..start + PATH_ROOM - 1];
                room.fill(0);
                room.get_mut(..path.len())?.copy_from_slice(path.as_bytes());
            }
            Some((*name, bytes))
        };
        COMPILED.iter().map(placed).collect::<Option<Vec<_>>>().filter(|_| HAS_LIBRARY)
    }
}
