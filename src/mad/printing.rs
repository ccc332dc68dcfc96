//! Show fields as text
//!
//! `val` points to a value as mad_decode_field() gives it. Text is cut to fit `bufsz` and always
//! terminated; nothing is written when `bufsz` is 0. A marker is an id in enum MAD_FIELDS that only
//! bounds a range of fields, such as IB_NODE_LAST_F.

use std::ffi::{c_char, c_int, c_void};

use libc::FILE;

use crate::boundary::{ConstStr, FieldId, Region, TextBuffer, entry, required};
use crate::log::stdout;
use crate::report::oddity;
use ibmad_engine::dump::{self, FieldRanges};
use ibmad_engine::error::{Error, Result};
use ibmad_engine::field::{Field, IB_FIELD_LAST_, LABEL_COLUMN};
use ibmad_engine::format::{self, Value, tables};
use ibmad_engine::text::{Line, Text};

/// Reads a number of `size` bytes in the form that C callers pass it: as a `uint64_t` for sizes 5
/// to 8, and as a `uint32_t` for sizes 1 to 4. For any other size nothing is read.
///
/// # Safety
/// `val` is null, or holds such a number.
pub(super) unsafe fn number(val: *const c_void, size: c_int) -> Result<Value<'static>> {
    required((!val.is_null()).then(|| {
        // SAFETY: `val` holds a `uint64_t` or a `uint32_t`, as `size` says.
        let number = unsafe {
            match size {
                5..=8 => val.cast::<u64>().read_unaligned(),
                1..=4 => val.cast::<u32>().read_unaligned().into(),
                _ => 0,
            }
        };
        Value::Number(number, size)
    }))
}

/// Reads the value of the field `id` from `val`, and calls `show` with the field and that value.
///
/// # Safety
/// `val` is null, or holds the field's value as mad_decode_field() gives it.
unsafe fn with_value<R>(
    id: FieldId,
    val: *const c_void,
    show: impl FnOnce(&Field, Value) -> R,
) -> Result<R> {
    let field = required(Field::with_id(id))?;
    Ok(match field.width {
        // SAFETY: a field of this width is decoded to a number of its size.
        ..=64 => show(field, unsafe { number(val, field.size() as c_int) }?),
        _ => {
            // SAFETY: a wider field is decoded to its bytes.
            let bytes = unsafe { Region::new(val, field.size()) };
            show(field, Value::Bytes(&bytes.required()?.read()))
        }
    })
}

/// Writes a field as "Label:.....value" and returns `buf`.
///
/// The label takes 33 bytes. Returns NULL with EINVAL for a `bufsz` of 32 or less, a null pointer,
/// a marker or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_dump_field(
    field: FieldId,
    buf: *mut c_char,
    bufsz: c_int,
    val: *mut c_void,
) -> *mut c_char {
    // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or the field's value.
    entry(|| unsafe {
        TextBuffer::new(buf, bufsz).fill(|text| {
            if bufsz < LABEL_COLUMN as c_int {
                return Err(Error::Invalid);
            }
            with_value(field, val, |field, value| dump::field(text, field, None, value, oddity))
        })?;
        Ok(buf)
    })
}

/// Writes a field's value without its label and returns `buf`.
///
/// Returns NULL with EINVAL for a null pointer, a marker or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_dump_val(
    field: FieldId,
    buf: *mut c_char,
    bufsz: c_int,
    val: *mut c_void,
) -> *mut c_char {
    // SAFETY: `buf` is null or has room for `bufsz` bytes, and `val` is null or the field's value.
    entry(|| unsafe {
        TextBuffer::new(buf, bufsz).fill(|text| {
            with_value(field, val, |field, value| format::value(text, field.format, value, oddity))
        })?;
        Ok(buf)
    })
}

/// Prints a field on stdout as one line of at most 1023 bytes. A non-null `name` replaces its
/// label.
///
/// Returns the number of bytes printed, or -1 with EINVAL for a null `val`, a marker or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_print_field(
    field: FieldId,
    name: ConstStr,
    val: *mut c_void,
) -> c_int {
    let print = |field: &Field, value: Value| {
        let label = name.get().map(|label| label.to_bytes());
        let line = Line::<1024>::new(|text| dump::field(text, field, label, value, oddity));
        // SAFETY: the line is terminated, and `stdout` is always a stream.
        unsafe { libc::fprintf(stdout, c"%s\n".as_ptr(), line.as_ptr()) }
    };
    // SAFETY: `val` is null or the field's value.
    entry(|| unsafe { with_value(field, val, print) })
}

/// Writes a line for each field from id `start` up to, but not including, `end`.
///
/// Here `val` is the attribute itself, in wire order, and `valsz` is ignored. Markers are passed
/// over. A null pointer, or a range outside the table, gives no text and EINVAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_dump_fields(
    buf: *mut c_char,
    bufsz: c_int,
    val: *mut c_void,
    valsz: c_int,
    start: c_int,
    end: c_int,
) {
    let _ = valsz;
    let id = |id: c_int| {
        required(u16::try_from(id).ok().filter(|id| (1..=IB_FIELD_LAST_.id).contains(id)))
    };
    // SAFETY: `buf` is null or has room for `bufsz` bytes.
    let buffer = unsafe { TextBuffer::new(buf, bufsz) };
    entry(|| {
        buffer.fill(|text| {
            let ids = id(start)?..id(end)?;
            let ranges = std::slice::from_ref(&ids);
            // SAFETY: `val` is null, or an attribute that holds these fields.
            attribute(text, ranges, unsafe { Region::new(val, dump::extent(ranges)) })
        })
    });
}

pub(super) fn attribute(text: &mut Text, ranges: &FieldRanges, data: Region) -> Result<()> {
    data.required().map(|data| dump::attribute(text, ranges, &data.read(), oddity))
}

/// Prints `msg`, unless it is NULL, and then `size` bytes from `p` in hex, sixteen to a line.
///
/// Prints no bytes, and sets EINVAL, for a null `file` or `p`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xdump(file: *mut FILE, msg: ConstStr, p: *mut c_void, size: c_int) {
    entry(|| {
        let file = required((!file.is_null()).then_some(file))?;
        // SAFETY: `file` is an open stream, and every text that is passed to `print` is terminated.
        let print = |text| unsafe { libc::fputs(text, file) };
        if let Some(message) = msg.get() {
            print(message.as_ptr());
        }
        let size = size.max(0) as usize;
        for offset in (0..size).step_by(16) {
            let start = required((!p.is_null()).then(|| p.wrapping_byte_add(offset)))?;
            // SAFETY: `p` holds `size` bytes, and the region ends within them.
            let bytes = unsafe { Region::new(start, (size - offset).min(16)) }.read();
            print(Line::<48>::new(|text| tables::hex_lines(text, &bytes)).as_ptr());
        }
        Ok(())
    });
}
