//! The tables of the program and the libraries that are loaded.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::ptr::with_exposed_provenance;

const PT_DYNAMIC: u32 = 2;
pub const PT_GNU_RELRO: u32 = 0x6474_e552;

/// The start of `dl_phdr_info`.
#[repr(C)]
pub struct Object {
    pub base: usize,
    name: *const c_char,
    segments: *const Segment,
    count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    stored: [usize; 2],
    size: usize,
    alignment: usize,
}

#[repr(C)]
struct Symbol {
    name: u32,
    kind: u16,
    section: u16,
    value: usize,
    size: usize,
}

// SAFETY: the loader has relied on each of these tables, so all that they point to is there.

impl Object {
    pub fn segment(&self, kind: u32) -> Option<Range<usize>> {
        let segments = unsafe { core::slice::from_raw_parts(self.segments, self.count.into()) };
        let segment = segments.iter().find(|it| it.kind == kind)?;
        Some(self.base + segment.address..self.base + segment.address + segment.size)
    }

    /// One of the values in its dynamic section.
    unsafe fn value(&self, tag: usize) -> Option<usize> {
        let entries = with_exposed_provenance::<[usize; 2]>(self.segment(PT_DYNAMIC)?.start);
        let entries = (0..).map(|index| unsafe { *entries.add(index) });
        entries.take_while(|it| it[0] != 0).find(|it| it[0] == tag).map(|it| it[1])
    }

    unsafe fn table<T>(&self, tag: usize) -> Option<*const T> {
        let at = unsafe { self.value(tag) }?;
        // glibc has added the base already, and musl has not.
        Some(with_exposed_provenance(if at < self.base { self.base + at } else { at }))
    }

    /// The symbol with this index, if it has this name.
    unsafe fn symbol(&self, index: usize, name: &CStr) -> Option<&Symbol> {
        const DT_STRTAB: usize = 5;
        const DT_SYMTAB: usize = 6;
        unsafe {
            let symbol = &*self.table::<Symbol>(DT_SYMTAB)?.add(index);
            let own_name = self.table::<c_char>(DT_STRTAB)?.add(symbol.name as usize);
            (CStr::from_ptr(own_name) == name).then_some(symbol)
        }
    }

    /// Where it keeps the address of a function that it calls in another object.
    pub unsafe fn slot_of(&self, name: &CStr) -> Option<usize> {
        /// The tags of the two tables of relocations, and of their sizes.
        const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
        RELOCATIONS.into_iter().find_map(|(table, size)| unsafe {
            let count = self.value(size)? / size_of::<[usize; 3]>();
            let all = core::slice::from_raw_parts(self.table::<[usize; 3]>(table)?, count);
            let [offset, ..] = all.iter().find(|it| self.symbol(it[1] >> 32, name).is_some())?;
            Some(self.base + offset)
        })
    }

    /// The address of the default version of a function, by the object's GNU hash table.
    pub unsafe fn look_up(&self, name: &CStr) -> Option<usize> {
        const DT_GNU_HASH: usize = 0x6fff_fef5;
        const DT_VERSYM: usize = 0x6fff_fff0;
        const OLD_VERSION: u16 = 0x8000;
        let add = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, add);
        unsafe {
            let (table, versions) = (self.table::<u32>(DT_GNU_HASH)?, self.table::<u16>(DT_VERSYM));
            let [bucket_count, first, filter_words] = *table.cast::<[u32; 3]>();
            let buckets = table.add(4 + 2 * filter_words as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            loop {
                let link = *buckets.add((bucket_count + index.checked_sub(first)?) as usize);
                if link | 1 == hash | 1
                    && let Some(symbol) = self.symbol(index as usize, name)
                    && symbol.section != 0
                    && versions.is_none_or(|it| *it.add(index as usize) & OLD_VERSION == 0)
                {
                    return Some(self.base + symbol.value);
                }
                // The lowest bit ends the chain.
                index = (link & 1 == 0).then_some(index + 1)?;
            }
        }
    }
}
