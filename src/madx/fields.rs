//! Fields and statuses by name
//!
//! These calls know every attribute that a mad_dump_ function shows whole, with its fields in that
//! function's order. Both classes of subnet management mean the same, and every other class has
//! ClassPortInfo. PortExtendedSpeedsCounters has the layout that holds without RS-FEC. No port is
//! needed.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::boundary::{ConstStr, Ptr, Region, entry, required};
use ibmad_engine::error::{Error, Result};
use ibmad_engine::field::Field;
use ibmad_engine::proto::class::{attributes, status};

fn id_of(field: Option<&Field>) -> Result<c_int> {
    field.map(|field| field.id.into()).ok_or(Error::NotFound)
}

/// Returns the enum MAD_FIELDS of an attribute's field number `index`, counted from 0.
///
/// Returns -1 with ENOENT past the last field and for an unknown attribute, or with EINVAL for a
/// class outside 0..255 or an `attrid` above 0xffff.
#[unsafe(no_mangle)]
pub extern "C" fn madx_field_at(mgmt_class: c_int, attrid: c_uint, index: c_uint) -> c_int {
    entry(|| {
        let (class, attribute) = (mgmt_class.try_into()?, required(attrid.try_into().ok())?);
        id_of(attributes::fields(class, attribute).nth(index as usize))
    })
}

/// Returns the enum MAD_FIELDS of the attribute's field that mad_field_name() calls `label`.
///
/// Letter case and white space around the label do not count. Returns -1 with ENOENT if there is
/// none, or with EINVAL for a null `label` and as madx_field_at().
#[unsafe(no_mangle)]
pub extern "C" fn madx_field_find(mgmt_class: c_int, attrid: c_uint, label: ConstStr) -> c_int {
    entry(|| {
        let (class, attribute) = (mgmt_class.try_into()?, required(attrid.try_into().ok())?);
        id_of(attributes::find(class, attribute, required(label.get())?.to_bytes()))
    })
}

/// Returns a field's width in bits, or -1 with EINVAL for a marker or an unknown id.
#[unsafe(no_mangle)]
pub extern "C" fn madx_field_width(field: c_int) -> c_int {
    entry(|| Ok(required(Field::with_id(field as u32))?.width.into()))
}

/// Reads a field of up to 64 bits from the `size` bytes of an attribute at `data`, into `*value`.
///
/// Returns 0, or -1 with EOVERFLOW for a wider field, or with EINVAL for a null pointer, a marker,
/// an unknown id or a field that ends past `size`. A failure leaves `*value` as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_field_get(
    data: *const c_void,
    size: usize,
    field: c_int,
    value: Ptr<u64>,
) -> c_int {
    entry(|| {
        let (field, value) = (required(Field::with_id(field as u32))?, value.required()?);
        // SAFETY: `data` is null or holds `size` bytes.
        let data = unsafe { Region::new(data, size.min(field.span().end)) }.required()?;
        value.write(field.number(&data.read())?);
        Ok(0)
    })
}

/// Returns what a MAD's status means in a class, as a constant string that is never NULL.
///
/// It names the statuses that all classes share, and those of the SA. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn madx_status_text(mgmt_class: c_int, status: u32) -> *const c_char {
    let text = |status| status::text(mgmt_class.try_into().ok(), status);
    status.try_into().map_or(status::UNKNOWN, text).as_ptr()
}
