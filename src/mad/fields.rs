//! Read and write the fields of a MAD
//!
//! These calls touch only the bytes of the field, and need no open port. A null pointer or an
//! unknown id sets errno to EINVAL; then a call that reads returns 0, and one that writes does
//! nothing. A marker is an id in enum MAD_FIELDS that only bounds a range of fields, such as
//! IB_NODE_LAST_F.

use std::ffi::{c_char, c_int, c_void};

use crate::boundary::{FieldId, PlacedField, entry, required};
use ibmad_engine::field::Field;

/// Returns a field of up to 32 bits, or the first 32 bits of a wider one.
///
/// `base_offs` is where the attribute starts in `buf`, and should be a multiple of 4. A marker
/// reads as 0. Returns 0 with EINVAL for a null `buf` or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_get_field(buf: *mut c_void, base_offs: c_int, field: FieldId) -> u32 {
    // SAFETY: `buf` is null or holds the field at `base_offs`.
    entry(|| Ok(unsafe { PlacedField::new(buf, base_offs, field) }?.get()))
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
    // SAFETY: `buf` is null or holds the field at `base_offs`.
    entry(|| unsafe { PlacedField::new(buf, base_offs, field) }.map(|field| field.set(val)));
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
    // SAFETY: `buf` is null or holds the field at `base_offs`, with 8 bytes for it.
    entry(|| unsafe { PlacedField::new(buf, base_offs, field)?.get64() })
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
    // SAFETY: `buf` is null or holds the field at `base_offs`, with 8 bytes for it.
    entry(|| unsafe { PlacedField::new(buf, base_offs, field)?.set64(val) });
}

/// Copies the whole bytes of a field to `val`, in wire order.
///
/// `val` needs room for as many bytes as the field has. Does nothing but set EINVAL for a null
/// pointer or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_get_array(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
    val: *mut c_void,
) {
    // SAFETY: `buf` is null or holds the field at `base_offs`, and `val` has room for it.
    entry(|| unsafe { PlacedField::new(buf, base_offs, field)?.copy_to(val) });
}

/// Copies the whole bytes of a field from `val`, in wire order.
///
/// `val` holds as many bytes as the field has. Does nothing but set EINVAL for a null pointer or an
/// unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_set_array(
    buf: *mut c_void,
    base_offs: c_int,
    field: FieldId,
    val: *mut c_void,
) {
    // SAFETY: `buf` is null or holds the field at `base_offs`, and `val` has its bytes.
    entry(|| unsafe { PlacedField::new(buf, base_offs, field)?.copy_from(val) });
}

/// Reads any field into `val`.
///
/// `val` gets a uint32_t for a field of up to 32 bits, a uint64_t for one of 64, and the bytes of a
/// longer one. IB_NO_FIELD copies one int. Does nothing but set EINVAL for a null pointer or an
/// unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_decode_field(buf: *mut u8, field: FieldId, val: *mut c_void) {
    // SAFETY: `buf` is null or holds the field, and `val` is null or has room for its value.
    entry(|| unsafe { PlacedField::new(buf.cast(), 0, field)?.decode(val) });
}

/// Writes any field from `val`, which is as mad_decode_field() would fill it.
///
/// Does nothing but set EINVAL for a null pointer or an unknown id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_encode_field(buf: *mut u8, field: FieldId, val: *mut c_void) {
    // SAFETY: `buf` is null or holds the field, and `val` is null or holds its value.
    entry(|| unsafe { PlacedField::new(buf.cast(), 0, field)?.encode(val) });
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
