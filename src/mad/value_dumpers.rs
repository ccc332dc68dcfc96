//! Show single values as text
//!
//! Each of these is an ib_mad_dump_fn. Unless it says otherwise, it reads a uint32_t at `val` and
//! ignores `valsz`. The text is cut to fit `bufsz` and always terminated; nothing is written when
//! `bufsz` is 0. A null pointer gives no text and sets errno to EINVAL.

use std::ffi::{c_char, c_int, c_void};

use super::printing::number;
use crate::boundary::{TextBuffer, entry, items};
use crate::report::oddity;
use ibmad_engine::error::Result;
use ibmad_engine::field::Format;
use ibmad_engine::format::{self, tables};
use ibmad_engine::text::Text;

/// How a dumper reads its value.
#[derive(Clone, Copy)]
enum Shape {
    /// The value is a number of `valsz` bytes.
    Number(Format),
    /// The value is a `uint32_t`, whatever `valsz` says.
    Code(Format),
    /// The value is an array of the given number of bytes, or of `valsz` bytes if no number is
    /// given. The function writes them as text.
    Table(Option<usize>, fn(&mut Text, &[u8])),
    /// The value is a text of at most `valsz` bytes, which is shown in quotes.
    Quoted,
    Unquoted,
}
use Shape::*;

/// Returns the text at `val`, up to its terminator or `size` bytes. Nothing after the terminator is
/// read, since those bytes may be uninitialised.
///
/// # Safety
/// `val` is null, or holds `size` bytes or a terminated text.
unsafe fn string<'a>(val: *const c_void, size: usize) -> Result<&'a [u8]> {
    // SAFETY: strnlen stops at the terminator or after `size` bytes, so `val` holds as many
    // initialised bytes as it counts.
    unsafe { items(val.cast(), if val.is_null() { size } else { libc::strnlen(val.cast(), size) }) }
}

/// # Safety
/// `val` is null, or holds a value of this shape.
unsafe fn show(text: &mut Text, shape: Shape, val: *const c_void, valsz: c_int) -> Result<()> {
    let size = valsz.max(0) as usize;
    // SAFETY: each arm reads what its shape says that `val` holds.
    unsafe {
        match shape {
            Number(format) => format::value(text, format, number(val, valsz)?, oddity),
            Code(format) => format::value(text, format, number(val, 4)?, oddity),
            Table(fixed_size, write) => write(text, items(val.cast(), fixed_size.unwrap_or(size))?),
            Quoted => format::quoted(text, string(val, size)?, size),
            Unquoted => text.push(string(val, size)?),
        }
    }
    Ok(())
}

/// # Safety
/// `buf` is null or has room for `bufsz` bytes, and `val` is null or holds a value of this shape.
unsafe fn dump(buf: *mut c_char, bufsz: c_int, val: *const c_void, valsz: c_int, shape: Shape) {
    // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or has this shape.
    entry(|| unsafe { TextBuffer::new(buf, bufsz).fill(|text| show(text, shape, val, valsz)) });
}

macro_rules! value_dumpers {
    ($($name:ident: $shape:expr, $what:literal;)*) => {
        $(
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name(buf: *mut c_char, bufsz: c_int, val: *mut c_void, valsz: c_int) {
                // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or holds
                // what the dumper's description says.
                unsafe { dump(buf, bufsz, val, valsz, $shape) }
            }
        )*

        /// Returns each dumper's name and description, from which the header is generated.
        #[cfg(test)]
        pub fn descriptions() -> Vec<(&'static str, String)> {
            vec![$((stringify!($name), format!("Shows {}.", $what))),*]
        }
    };
}

value_dumpers! {
    mad_dump_int: Number(Format::Int), "a signed number of `valsz` bytes, 1 to 8, reading a uint64_t if `valsz` is 5 or more";
    mad_dump_uint: Number(Format::Uint), "a number of `valsz` bytes, 1 to 8, reading a uint64_t if `valsz` is 5 or more";
    mad_dump_hex: Number(Format::Hex), "`valsz` bytes, 1 to 8, in hex after 0x, reading a uint64_t if `valsz` is 5 or more";
    mad_dump_rhex: Number(Format::BareHex), "a number as mad_dump_hex() does, without the 0x";
    mad_dump_bitfield: Code(Format::Bits), "a mask in hex";
    mad_dump_array: Table(None, format::array), "`valsz` bytes in hex, two digits each";
    mad_dump_string: Quoted, "text of at most `valsz` bytes in quotes, and cuts the result to `valsz` - 1 bytes";
    mad_dump_nodedesc: Unquoted, "text of at most `valsz` bytes";
    mad_dump_sltovl: Table(Some(8), tables::sl_to_vl), "the 8 bytes of an SL-to-VL table";
    mad_dump_vlarbitration: Table(None, tables::vl_arbitration), "`valsz` bytes of a VL arbitration table";
    mad_dump_node_type: Code(Format::NodeType), "a node type";
    mad_dump_mtu: Code(Format::Mtu), "an MTU code as a number of bytes";
    mad_dump_vlcap: Code(Format::VlCap), "the virtual lanes that a port supports";
    mad_dump_opervls: Code(Format::OperVls), "the virtual lanes in operation";
    mad_dump_portstate: Code(Format::PortState), "a link state";
    mad_dump_physportstate: Code(Format::PhysState), "a physical port state";
    mad_dump_linkdowndefstate: Code(Format::LinkDownState), "the state that a port takes when its link goes down";
    mad_dump_portcapmask: Code(Format::CapMask), "CapabilityMask, with a line for each set bit, in up to 1100 bytes";
    mad_dump_portcapmask2: Code(Format::CapMask2), "CapabilityMask2, with a line for each set bit, in up to 400 bytes";
    mad_dump_linkwidth: Code(Format::Width), "the active link width, and warns of an undefined one";
    mad_dump_linkwidthsup: Code(Format::WidthSupported), "the supported link widths";
    mad_dump_linkwidthen: Code(Format::WidthEnabled), "the enabled link widths";
    mad_dump_linkspeed: Code(Format::Speed), "the active link speed";
    mad_dump_linkspeedsup: Code(Format::Speeds), "the supported link speeds";
    mad_dump_linkspeeden: Code(Format::Speeds), "the enabled link speeds";
    mad_dump_linkspeedext: Code(Format::ExtSpeed), "the active extended link speed";
    mad_dump_linkspeedextsup: Code(Format::ExtSpeedSupported), "the supported extended link speeds";
    mad_dump_linkspeedexten: Code(Format::ExtSpeedEnabled), "the enabled extended link speeds";
    mad_dump_linkspeedext2: Code(Format::Ext2Speed), "LinkSpeedExtActive2, which holds the speeds after NDR";
    mad_dump_linkspeedextsup2: Code(Format::Ext2Speeds), "LinkSpeedExtSupported2";
    mad_dump_linkspeedexten2: Code(Format::Ext2Speeds), "LinkSpeedExtEnabled2";
}
