//! Show whole attributes as text
//!
//! Each of these is an ib_mad_dump_fn that writes a line "Label:.....value" for every field of the
//! attribute at `val`, which is in wire order. `valsz` is ignored. 4096 bytes hold any of them. In
//! a smaller `buf` the text ends early, with a newline and a terminator; nothing is written when
//! `bufsz` is 0. A null pointer gives no text and sets errno to EINVAL.

use std::ffi::{c_char, c_int, c_void};

use super::printing::attribute;
use crate::boundary::{Region, TextBuffer, entry};
use ibmad_engine::attribute_table;
use ibmad_engine::dump::{FieldRanges, extent};
use ibmad_engine::field::*;

macro_rules! attribute_dumpers {
    ($($name:ident: $what:literal, $kind:ident $(($id:literal))?, $($first:ident..$end:ident),+;)*) => {
        $(
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name(buf: *mut c_char, bufsz: c_int, val: *mut c_void, _: c_int) {
                // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or this attribute.
                unsafe { dump(buf, bufsz, val, const { sized(&[$($first.id..$end.id),+]) }) }
            }
        )*

        /// Returns each dumper's name and the comment that the header gives it.
        #[cfg(test)]
        pub fn descriptions() -> Vec<(&'static str, String)> {
            vec![$((
                stringify!($name),
                format!("Shows {}, from {} bytes.", $what, extent(&[$($first.id..$end.id),+])),
            )),*]
        }
    };
}

const fn sized(ranges: &FieldRanges) -> (&FieldRanges, usize) {
    (ranges, extent(ranges))
}

/// # Safety
/// `buf` is null or has room for `bufsz` bytes, and `val` is null or holds `size`.
unsafe fn dump(
    buf: *mut c_char,
    bufsz: c_int,
    val: *const c_void,
    (ranges, size): (&FieldRanges, usize),
) {
    // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or holds `size`.
    let (buffer, data) = unsafe { (TextBuffer::new(buf, bufsz), Region::new(val, size)) };
    entry(|| buffer.fill(|text| attribute(text, ranges, data)));
}

attribute_table!(attribute_dumpers);
