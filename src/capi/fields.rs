//! Read and write the fields of a MAD
//!
//! These calls touch only the bytes of the field, and need no open port. A null pointer, or an id
//! that names no field, sets errno to EINVAL; then a reader returns 0 and a writer does nothing.

use std::ffi::{c_char, c_int, c_void};

use super::boundary::{bytes, copy_out, entry, required};
use super::types::FieldId;
use crate::error::Result;
use crate::field::{Field, IB_NO_FIELD, ShortField};

// Optimising for size leaves functions unaligned, and these two take a tenth longer when they
// straddle a third cache line. Stable Rust can align a function only through its section.
// SAFETY: this emits no code.
std::arch::global_asm!(
    ".pushsection .text.mad_get_field, \"ax\"; .balign 64; .popsection",
    ".pushsection .text.mad_set_field, \"ax\"; .balign 64; .popsection",
);

/// `buf` plus `base` and `offset`.
#[inline(always)]
fn locate(buf: *mut c_void, base: c_int, offset: usize) -> Result<*mut u8> {
    required(
        (!buf.is_null())
            .then(|| buf.cast::<u8>().wrapping_offset(base as isize).wrapping_add(offset)),
    )
}

/// Returns a field of up to 32 bits, or the first 32 bits of a wider one.
///
/// `base_offs` is where the attribute starts in `buf`, and should be a multiple of 4. A marker
/// reads as 0. Returns 0 with EINVAL for a null `buf` or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_get_field(buf: *mut c_void, base_offs: c_int, field: FieldId) -> u32 {
    // SAFETY: by the pointer rules the buffer holds the field.
    unsafe {
        match short_field(buf, base_offs, field) {
            Some((field, [first, last])) => field.extract([*first, *last]),
            None => get_any_field(buf, base_offs, field),
        }
    }
}

/// The usual case, which then needs no stack frame: a field of one or two bytes, and those bytes.
#[inline(always)]
fn short_field(
    buf: *mut c_void,
    base: c_int,
    id: FieldId,
) -> Option<(&'static ShortField, [*mut u8; 2])> {
    let field = ShortField::with_id(id).filter(|_| base % 4 == 0)?;
    let at = |byte: u8| locate(buf, base, byte.into()).ok();
    Some((field, [at(field.first_byte)?, at(field.last_byte)?]))
}

#[inline(always)]
fn word(buf: *mut c_void, base: c_int, field: &Field) -> Result<*mut [u8]> {
    let span = field.word_span();
    Ok(std::ptr::slice_from_raw_parts_mut(locate(buf, base, span.start)?, span.len()))
}

/// # Safety
/// The pointer rules.
#[inline(never)]
unsafe extern "C" fn get_any_field(buf: *mut c_void, base: c_int, id: FieldId) -> u32 {
    // SAFETY: by the pointer rules the buffer holds the field.
    entry(|| unsafe {
        let field = required(Field::slot(id))?;
        let word = word(buf, base, field)?;
        Ok(match field.is_contiguous_at(base) {
            true => field.extract(&*word),
            false => field.extract(&gather(buf.cast(), base, field)[..word.len()]),
        })
    })
}

/// Stores `val`, cut to the field's width, in a field of up to 32 bits.
///
/// A wider field gets `val` in its first 32 bits and zeros after them. `base_offs` is as for
/// mad_get_field(). Does nothing but set EINVAL for a null `buf` or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_set_field(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
    val: u32,
) {
    // SAFETY: by the pointer rules the buffer holds the field.
    unsafe {
        match short_field(buf, base_offs, field) {
            Some((field, [first, last])) => [*first, *last] = field.insert([*first, *last], val),
            None => set_any_field(buf, base_offs, field, val),
        }
    }
}

/// # Safety
/// The pointer rules.
#[inline(never)]
unsafe extern "C" fn set_any_field(buf: *mut c_void, base: c_int, id: FieldId, value: u32) {
    // SAFETY: by the pointer rules the buffer holds the field.
    entry(|| unsafe {
        let field = required(Field::slot(id))?;
        let word = word(buf, base, field)?;
        match field.is_contiguous_at(base) && field.width <= 32 {
            true => field.insert(&mut *word, value),
            false => set_scattered(buf.cast(), base, field, value),
        }
        Ok(())
    });
}

/// # Safety
/// `buf` holds the field at `base`.
#[cold]
unsafe fn gather(buf: *const u8, base: c_int, field: &Field) -> [u8; 4] {
    let mut word = [0; 4];
    for (byte, position) in word.iter_mut().zip(field.scattered(base)) {
        // SAFETY: the caller's promise.
        *byte = unsafe { buf.offset(position).read() };
    }
    word
}

/// # Safety
/// `buf` holds the field at `base`.
#[cold]
unsafe fn set_scattered(buf: *mut u8, base: c_int, field: &Field, value: u32) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut word = gather(buf, base, field);
        field.insert(&mut word[..field.word_span().len()], value);
        word.into_iter()
            .zip(field.scattered(base))
            .for_each(|(byte, position)| buf.offset(position).write(byte));
        field.past_word(base).for_each(|position| buf.offset(position).write(0));
    }
}

/// Returns a 64-bit field, in host order. Reads 8 bytes, whatever the field's width.
///
/// Returns 0 with EINVAL for a null `buf`, a marker or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_get_field64(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
) -> u64 {
    entry(|| {
        let start = locate(buf, base_offs, required(Field::with_id(field))?.swapped_position())?;
        // SAFETY: by the pointer rules the buffer holds the field.
        Ok(u64::from_be_bytes(unsafe { start.cast::<[u8; 8]>().read() }))
    })
}

/// Stores a 64-bit field. Writes 8 bytes, whatever the field's width.
///
/// Does nothing but set EINVAL for a null `buf`, a marker or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_set_field64(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
    val: u64,
) {
    entry(|| {
        let start = locate(buf, base_offs, required(Field::with_id(field))?.swapped_position())?;
        // SAFETY: by the pointer rules the buffer holds the field.
        unsafe { copy_out(start, &val.to_be_bytes()) };
        Ok(())
    });
}

/// Copies the whole bytes of a field to `val`, in wire order.
///
/// `val` needs room for the field's width. Does nothing but set EINVAL for a null pointer or an
/// unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_get_array(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
    val: *mut c_void,
) {
    entry(|| {
        let field = required(Field::slot(field))?;
        let (from, to) = (locate(buf, base_offs, field.span().start)?, locate(val, 0, 0)?);
        // SAFETY: by the pointer rules both hold the field.
        unsafe { to.copy_from(from, usize::from(field.width / 8)) };
        Ok(())
    });
}

/// Copies the whole bytes of a field from `val`, in wire order.
///
/// `val` holds the field's width. Does nothing but set EINVAL for a null pointer or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_set_array(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
    val: *mut c_void,
) {
    entry(|| {
        let field = required(Field::slot(field))?;
        let (from, to) = (locate(val, 0, 0)?, locate(buf, base_offs, field.span().start)?);
        // SAFETY: by the pointer rules both hold the field.
        unsafe { to.copy_from(from, usize::from(field.width / 8)) };
        Ok(())
    });
}

/// Reads any field into `val`.
///
/// `val` gets a uint32_t for a field of up to 32 bits, a uint64_t for one of 64, and the bytes of a
/// longer one. IB_NO_FIELD copies one int. Does nothing but set EINVAL for a null pointer or an
/// unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_decode_field(buf: *mut u8, field: FieldId, val: *mut c_void) {
    entry(|| {
        let slot = required(Field::slot(field))?;
        let (buf, to) = (locate(buf.cast(), 0, 0)?.cast(), locate(val, 0, 0)?);
        // SAFETY: by the pointer rules `buf` holds the field, and `val` its value.
        unsafe {
            match slot.width {
                _ if slot.id == IB_NO_FIELD.id => copy_out(to, bytes(buf, size_of::<c_int>())?),
                ..=32 => copy_out(to, &mad_get_field(buf, 0, field).to_ne_bytes()),
                64 => copy_out(to, &mad_get_field64(buf, 0, field).to_ne_bytes()),
                _ => mad_get_array(buf, 0, field, val),
            }
        }
        Ok(())
    });
}

/// Writes any field from `val`, which is as mad_decode_field() would fill it.
///
/// Does nothing but set EINVAL for a null pointer or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_encode_field(buf: *mut u8, field: FieldId, val: *mut c_void) {
    entry(|| {
        let slot = required(Field::slot(field))?;
        let (buf, from) = (locate(buf.cast(), 0, 0)?.cast(), locate(val, 0, 0)?);
        // SAFETY: by the pointer rules `buf` holds the field, and `val` its value.
        unsafe {
            match slot.width {
                _ if slot.id == IB_NO_FIELD.id => copy_out(buf, bytes(from, size_of::<c_int>())?),
                ..=32 => mad_set_field(buf, 0, field, from.cast::<u32>().read_unaligned()),
                64 => mad_set_field64(buf, 0, field, from.cast::<u64>().read_unaligned()),
                _ => mad_set_array(buf, 0, field, val),
            }
        }
        Ok(())
    });
}

/// Returns a field's label, a constant string.
///
/// It is "" for a marker, and "" with EINVAL for an unknown id.
#[unsafe(no_mangle)]
pub extern "C" fn mad_field_name(field: FieldId) -> *const c_char {
    let mut label = c"";
    entry(|| required(Field::slot(field)).map(|slot| label = slot.label()));
    label.as_ptr()
}
