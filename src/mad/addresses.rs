//! Parse and print addresses

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::fmt::{Display, Write};
use std::mem::MaybeUninit;

use crate::boundary::{In, Ptr, Str, TextBuffer, entry, required};
use crate::log::say;
use ibmad_engine::address::{DrPath, PortId};
use ibmad_engine::error::{Error, Result};
use ibmad_engine::text::{Lossy, Text};

/// This many bytes hold the text of the longest address, which has a LID, a GID and 63 hops.
const LONGEST_ADDRESS: usize = 384;

fn show(text: &mut Text, address: In<impl Display>) -> Result<()> {
    write!(text, "{}", required(address)?).map_err(|_| Error::Invalid)
}

/// Returns an address as text, such as "Lid 5".
///
/// The text belongs to the calling thread and lasts until its next call of this function. A null
/// `portid` gives "" and EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn portid2str(portid: In<PortId>) -> *mut c_char {
    type Shown = [MaybeUninit<u8>; LONGEST_ADDRESS];
    const BLANK: Shown = [MaybeUninit::uninit(); LONGEST_ADDRESS];
    thread_local! {
        static SHOWN: Cell<Shown> = const { Cell::new(BLANK) };
    }
    let mut shown = BLANK;
    Text::fill(&mut shown, |text| entry(|| show(text, portid)));
    SHOWN.set(shown);
    SHOWN.with(Cell::as_ptr).cast()
}

/// Returns the entry before the last of a directed route, or 0 for a route of no hops.
///
/// Returns -1 with EINVAL for an address with a LID, a hop count outside 0..63 or a null `portid`.
#[unsafe(no_mangle)]
pub extern "C" fn portid2portnum(portid: In<PortId>) -> c_int {
    entry(|| required(portid)?.port_number().map(c_int::from))
}

/// Reads a directed route such as "0,1,12" into `path` and returns its hop count.
///
/// Each of at most 64 entries is decimal, 0 to 255. White space, a plus sign, leading zeros and one
/// trailing comma are accepted, and so is text around the route, as in "[0, 1, 12]" or a pasted
/// warning. The first 0 may be left out before its comma. A `drslid` or `drdlid` of 0 means the
/// permissive LID.
///
/// Text that could lead to another port than was meant, such as "0.1.12", "0,1 12" or "0,0xc",
/// returns -1 with EINVAL and leaves a hop count of -1, which no call will send.
#[unsafe(no_mangle)]
pub extern "C" fn str2drpath(
    path: Ptr<DrPath>,
    routepath: Str,
    drslid: c_int,
    drdlid: c_int,
) -> c_int {
    entry(|| {
        path.edit(|path| {
            let text = routepath.get().unwrap_or_default().to_bytes();
            say!(Debug, "str2drpath", "DR str: {}", Lossy(text));
            path.parse(text, drslid, drdlid).map(|()| path.hop_count)
        })
    })
}

/// Writes a directed route as "slid 65535; dlid 65535; 0,1,12" and returns `dstr`.
///
/// A buffer of 280 bytes holds any route. In a smaller one the text is cut short, and still
/// terminated. Returns NULL with EINVAL for a null pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drpath2str(
    path: In<DrPath>,
    dstr: *mut c_char,
    dstr_size: usize,
) -> *mut c_char {
    // SAFETY: `dstr` is null or has room for `dstr_size` bytes.
    let buffer = unsafe { TextBuffer::new(dstr, dstr_size.min(LONGEST_ADDRESS) as c_int) };
    entry(|| buffer.fill(|text| show(text, path)).map(|()| dstr))
}
