//! The status of a reply, in words.

use std::ffi::CStr;

use crate::wire::{Class, status};

/// These bits of a status hold a code that says which field of the request was invalid
/// (`UMAD_STATUS_INVALID_FIELD_MASK` in libibumad's `umad_types.h`).
const INVALID_FIELD: u16 = 0x001c;
/// In a directed-route SMP, the top bit of the status gives the direction of travel and is no
/// error.
const DIRECTION: u16 = 0x8000;

/// The texts of the SA's own codes, which lie in the upper byte of the status. The first text is
/// for code 1 (`UMAD_SA_STATUS_*` in libibumad's `umad_sa.h`).
const OF_SA: [&CStr; 8] = [
    c"the SA has no resources",
    c"invalid SA request",
    c"no records match",
    c"too many records match",
    c"invalid GID",
    c"too few components in the request",
    c"the SA denied the request",
    c"the SA suggests another priority",
];
pub const UNKNOWN: &CStr = c"unknown status";

/// Returns the text for a status. If the status holds several causes, the text names the one in the
/// lowest bits.
pub fn text(class: Option<Class>, status: u16) -> &'static CStr {
    let status = if class == Some(Class::DIRECTED_SMP) { status & !DIRECTION } else { status };
    match (status & INVALID_FIELD, usize::from(status >> 8)) {
        _ if status == 0 => c"success",
        _ if status & status::BUSY != 0 => c"busy",
        _ if status & status::REDIRECT != 0 => c"redirected",
        (0x04, _) => c"unsupported base or class version",
        (0x08, _) => c"unsupported method",
        (0x0c, _) => c"unsupported attribute for this method",
        (0x1c, _) => c"invalid value in the attribute or its modifier",
        (0, code @ 1..) if class == Some(Class::SA) => OF_SA.get(code - 1).unwrap_or(&UNKNOWN),
        (0, 1..) => c"error specific to the class",
        _ => UNKNOWN,
    }
}
