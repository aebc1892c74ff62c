//! Telling from a program's file whether the library can reach it.

const MACHINE: u64 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
const PT_INTERP: u64 = 3;
const PROGRAM_HEADER: usize = 56;
const SECTION_HEADER: u64 = 64;
/// Go's linker has written this section since 1.13, and stripping keeps it.
const GO_SECTION: &[u8] = b".go.buildinfo\0";

/// What that section starts with. Since Go 1.18 it goes on to list the program's modules.
const GO_MAGIC: &[u8; 14] = b"\xff Go buildinf:";
const MOST_SECTIONS: u64 = 128;
const LONGEST_MODULE_LIST: u64 = 1 << 20;
/// The starts of the lines that list Go's drivers for Postgres and Redis.
const DRIVERS: &[u8] = b"github.com/lib/pq\t,github.com/jackc/pgx,github.com/go-pg/pg,\
    github.com/uptrace/bun/driver/pgdriver,github.com/redis/,github.com/go-redis/,\
    github.com/gomodule/redigo,github.com/valkey-io/";

/// Whether a file is a program for this machine that is static or is written in Go.
/// `read_at` fills a buffer from an offset in the file, and says how much it filled.
pub fn bypasses_libc(read_at: impl Fn(&mut [u8], u64) -> Option<usize>) -> bool {
    examine(read_at) == Some(true)
}

fn examine(read_at: impl Fn(&mut [u8], u64) -> Option<usize>) -> Option<bool> {
    let mut buffer = [0; 1024];
    let start = read_at(&mut buffer, 0).and_then(|length| buffer.get(..length))?;
    // The last two bytes stand for 64 bits and little-endian.
    if !start.starts_with(b"\x7fELF\x02\x01") || field(start, 18, 2)? != MACHINE {
        return Some(false);
    }
    let (sections, names_index) = (field(start, 40, 8)?, field(start, 62, 2)?);
    let (first, count) = (field(start, 32, 8)? as usize, field(start, 56, 2)? as usize);
    let mut has_loader = false;
    for index in 0..count {
        // A dynamic program whose headers were moved or have grown is never taken for static.
        let kind = field(start, first.checked_add(index * PROGRAM_HEADER)?, 4);
        has_loader |= kind.is_none_or(|kind| kind == PT_INTERP);
    }
    if !has_loader {
        return Some(count > 0);
    }
    let header = buffer.first_chunk_mut::<{ SECTION_HEADER as usize }>()?;
    read_at(header, sections.checked_add(names_index * SECTION_HEADER)?)?;
    let names_at = field(header, 24, 8)?;
    let names = read_at(&mut buffer, names_at).and_then(|length| buffer.get(..length))?;
    Some(names.windows(GO_SECTION.len()).any(|it| it[0] == b'.' && it == GO_SECTION))
}

/// Whether a program is written in Go, and was built with a driver for Postgres or Redis.
pub fn has_go_driver(read_at: impl Fn(&mut [u8], u64) -> Option<usize>) -> bool {
    let Some((mut at, end)) = go_modules(&read_at) else { return false };
    let mut buffer = [0; 1024];
    while at < end {
        let length = read_at(&mut buffer, at).unwrap_or(0).min((end - at) as usize);
        let lines = buffer.get(..length).unwrap_or_default().split(|byte| *byte == b'\n');
        let is_driver = |module: &[u8]| {
            DRIVERS.split(|byte| *byte == b',').any(|driver| module.starts_with(driver))
        };
        if lines.filter_map(|line| line.strip_prefix(b"dep\t")).any(is_driver) {
            return true;
        }
        // The reads overlap, so one of them has the whole start of each line.
        at = at.saturating_add(960);
    }
    false
}

/// Where in the file Go's list of modules starts and ends.
fn go_modules(read_at: impl Fn(&mut [u8], u64) -> Option<usize>) -> Option<(u64, u64)> {
    let mut header = [0; SECTION_HEADER as usize];
    read_at(&mut header, 0)?;
    let (sections, count) = (field(&header, 40, 8)?, field(&header, 60, 2)?);
    (0..count.min(MOST_SECTIONS)).find_map(|index| {
        read_at(&mut header, sections.checked_add(index * SECTION_HEADER)?)?;
        let (start, size) = (field(&header, 24, 8)?, field(&header, 32, 8)?);
        let mut magic = [0; GO_MAGIC.len()];
        read_at(&mut magic, start)?;
        (magic == *GO_MAGIC).then_some((start, start.checked_add(size.min(LONGEST_MODULE_LIST))?))
    })
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let bytes = bytes.get(offset..)?.get(..size)?;
    Some(bytes.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bypasses(file: &[u8]) -> bool {
        bypasses_libc(|buffer, at| std::io::Read::read(&mut file.get(at as usize..)?, buffer).ok())
    }

    /// A program with one segment of this kind, and with these names for its sections.
    fn program(segment: u8, names: &[u8]) -> Vec<u8> {
        let mut file = [b"\x7fELF\x02\x01".as_slice(), &[0; 186], names].concat();
        (file[18], file[32], file[40], file[56]) = (MACHINE as u8, 64, 128, 1);
        (file[64], file[128 + 24]) = (segment, 192);
        file
    }

    #[test]
    fn static_programs_and_gos_bypass_libc() {
        assert!(bypasses(&program(1, b".text\0")));
        assert!(bypasses(&program(3, b".text\0.go.buildinfo\0")));
        assert!(!bypasses(&program(3, b".text\0")));
        assert!(!bypasses(b"#!/bin/sh\n"));
    }

    #[test]
    fn a_driver_is_found_anywhere_among_a_go_programs_modules() {
        let has_driver = |padding: usize, module: &str| {
            let list = format!("{}\ndep\t{module}\tv1.0.0\n", "x".repeat(padding));
            let section = [GO_MAGIC, list.as_bytes()].concat();
            // What follows the section is not part of the list.
            let mut file = program(3, &[&section[..], b"dep\tgithub.com/lib/pq\t"].concat());
            file[60] = 1;
            file[128 + 32..][..8].copy_from_slice(&(section.len() as u64).to_le_bytes());
            has_go_driver(|to, at| std::io::Read::read(&mut file.get(at as usize..)?, to).ok())
        };
        for padding in 0..2100 {
            assert!(has_driver(padding, "github.com/uptrace/bun/driver/pgdriver"), "{padding}");
        }
        assert!(has_driver(0, "github.com/redis/go-redis/v9"));
        assert!(!has_driver(0, "github.com/lib/pqueue"));
    }

    #[test]
    fn a_file_that_is_cut_short_is_left_alone() {
        let whole = program(3, b".go.buildinfo\0");
        assert!((0..whole.len()).all(|length| !bypasses(&whole[..length])));
    }
}
