//! Show fields as text
//!
//! `val` is a value as mad_decode_field() gives it. Text is cut to fit `bufsz` and always
//! terminated; nothing is written when `bufsz` is 0.

use std::ffi::{c_char, c_int, c_void};

use libc::FILE;

use super::boundary::{bytes, entry, required, string, write_text};
use super::log::stdout;
use super::report::oddity;
use super::types::FieldId;
use crate::dump::{self, Layout};
use crate::error::{Error, Result};
use crate::field::{Field, IB_FIELD_LAST_, LABEL_COLUMN};
use crate::format::{self, Value, tables};
use crate::text::Text;

/// A number of `size` bytes as C passes it: a `uint64_t` from 5 to 8, else a `uint32_t`.
///
/// # Safety
/// The pointer rules.
#[inline]
pub(super) unsafe fn number(val: *const c_void, size: c_int) -> Result<Value<'static>> {
    required((!val.is_null()).then(|| {
        // SAFETY: the pointer rules.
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

/// # Safety
/// The pointer rules.
unsafe fn decoded<'a>(id: FieldId, val: *const c_void) -> Result<(&'static Field, Value<'a>)> {
    let field = required(Field::with_id(id))?;
    // SAFETY: `val` is the field's decoded value.
    let value = unsafe {
        match field.width {
            ..=64 => number(val, field.size() as c_int)?,
            _ => Value::Bytes(bytes(val, field.size())?),
        }
    };
    Ok((field, value))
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
    // SAFETY: the pointer rules.
    entry(|| unsafe {
        write_text(buf, bufsz, |text| {
            let (field, value) = decoded(field, val)?;
            if bufsz < LABEL_COLUMN as c_int {
                return Err(Error::Invalid);
            }
            dump::field(text, field, None, value, oddity);
            Ok(())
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
    // SAFETY: the pointer rules.
    entry(|| unsafe {
        write_text(buf, bufsz, |text| {
            decoded(field, val)
                .map(|(field, value)| format::value(text, field.format, value, oddity))
        })?;
        Ok(buf)
    })
}

/// Prints a field on stdout as one line of at most 1023 bytes, under `name` unless that is NULL.
///
/// Returns the number of bytes printed, or -1 with EINVAL for a null `val`, a marker or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_print_field(
    field: FieldId,
    name: *const c_char,
    val: *mut c_void,
) -> c_int {
    entry(|| {
        // SAFETY: the pointer rules.
        let ((field, value), label) = unsafe { (decoded(field, val)?, string(name)) };
        let mut line = [0; 1024];
        Text::fill(&mut line, |text| {
            dump::field(text, field, label.map(|label| label.to_bytes()), value, oddity)
        });
        // SAFETY: the line is terminated, and `stdout` is always a stream.
        Ok(unsafe { libc::fprintf(stdout, c"%s\n".as_ptr(), line.as_ptr()) })
    })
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
    // SAFETY: the pointer rules.
    entry(|| unsafe {
        write_text(buf, bufsz, |text| {
            let ids = id(start)?..id(end)?;
            let layout = std::slice::from_ref(&ids);
            attribute(text, layout, val, dump::extent(layout))
        })
    });
}

/// # Safety
/// `val` is null, or readable for `extent` bytes.
#[inline]
pub(super) unsafe fn attribute(
    text: &mut Text,
    layout: &Layout,
    val: *const c_void,
    extent: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { bytes(val, extent) }.map(|data| dump::attribute(text, layout, data, oddity))
}

/// Prints `msg`, unless it is NULL, and then `size` bytes from `p` in hex, sixteen to a line.
///
/// Prints no bytes, and sets EINVAL, for a null `file` or `p`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xdump(file: *mut FILE, msg: *const c_char, p: *mut c_void, size: c_int) {
    // SAFETY: the pointer rules; every line is terminated.
    entry(|| unsafe {
        let file = required(file.as_mut())?;
        if !msg.is_null() {
            libc::fputs(msg, file);
        }
        for sixteen in bytes(p, size.max(0) as usize)?.chunks(16) {
            let mut line = [0; 48];
            Text::fill(&mut line, |text| tables::hex_lines(text, sixteen));
            libc::fputs(line.as_ptr().cast(), file);
        }
        Ok(())
    });
}
