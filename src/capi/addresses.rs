//! Parse and print addresses

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::fmt::Write;

use super::boundary::{entry, required, string, write_text};
use super::log::say;
use crate::address::{DrPath, PortId};
use crate::error::Error;
use crate::text::Text;

/// Holds the longest address: a LID, a GID and 63 hops.
const LONGEST_ADDRESS: usize = 384;

/// Returns an address as text, such as "Lid 5".
///
/// The text belongs to the calling thread and lasts until its next call of this function. A null
/// `portid` gives "" and EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn portid2str(portid: Option<&mut PortId>) -> *mut c_char {
    thread_local! {
        static SHOWN: Cell<[u8; LONGEST_ADDRESS]> = const { Cell::new([0; LONGEST_ADDRESS]) };
    }
    let mut shown = [0; LONGEST_ADDRESS];
    Text::fill(&mut shown, |text| {
        entry(|| write!(text, "{}", required(portid)?).map_err(|_| Error::Invalid))
    });
    SHOWN.set(shown);
    SHOWN.with(Cell::as_ptr).cast()
}

/// Returns the entry before the last of a directed route, or 0 for a route of no hops.
///
/// Returns -1 with EINVAL for an address with a LID, a hop count outside 0..63 or a null `portid`.
#[unsafe(no_mangle)]
pub extern "C" fn portid2portnum(portid: Option<&mut PortId>) -> c_int {
    entry(|| required(portid)?.port_number().map(c_int::from))
}

/// Reads a directed route such as "0,1,12" into `path` and returns its hop count.
///
/// Each of at most 64 entries is decimal, 0 to 255; white space, a plus sign, leading zeros and
/// one trailing comma are accepted. A `drslid` or `drdlid` of 0 means the permissive LID. Anything
/// else returns -1 with EINVAL and leaves a hop count of -1, which no call will send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn str2drpath(
    path: Option<&mut DrPath>,
    routepath: *mut c_char,
    drslid: c_int,
    drdlid: c_int,
) -> c_int {
    entry(|| {
        // SAFETY: the pointer rules.
        let (path, text) = (required(path)?, unsafe { string(routepath) }.unwrap_or_default());
        say!(Debug, "str2drpath", "DR str: {}", text.to_string_lossy());
        path.parse(text.to_bytes(), drslid, drdlid).map(|()| path.hop_count)
    })
}

/// Writes a directed route as "slid 65535; dlid 65535; 0,1,12" and returns `dstr`.
///
/// 280 bytes hold any route; in fewer it is cut and terminated. Returns NULL with EINVAL for a null
/// pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drpath2str(
    path: Option<&mut DrPath>,
    dstr: *mut c_char,
    dstr_size: usize,
) -> *mut c_char {
    let size = dstr_size.min(LONGEST_ADDRESS) as c_int;
    let write = |text: &mut Text| write!(text, "{}", required(path)?).map_err(|_| Error::Invalid);
    // SAFETY: the pointer rules.
    entry(|| unsafe { write_text(dstr, size, write) }.map(|()| dstr))
}
