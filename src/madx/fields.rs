//! Fields and statuses by name, and link rates
//!
//! These calls know every field of enum MAD_FIELDS that belongs to an attribute or an SA record.
//! Both classes of subnet management have the same attributes, every other class has ClassPortInfo,
//! and all have Notice. No port is needed.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::boundary::{ConstStr, Ptr, Region, entry, required};
use ibmad_engine::error::{Errno, Error, Result};
use ibmad_engine::field::{Field, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F};
use ibmad_engine::proto::class::link::{Capabilities, LinkFields};
use ibmad_engine::proto::class::{SMP_DATA_SIZE, attributes, status};

/// `struct madx_rate`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LinkRate {
    bits_per_second: u64,
    speed_name: *const c_char,
    lanes: c_uint,
    speed: c_uint,
    supported_lanes: c_uint,
    supported_speeds: c_uint,
}

fn id_of(field: Option<&Field>) -> Result<c_int> {
    field.map(|field| field.id.into()).ok_or(Error::NotFound)
}

/// Returns the enum MAD_FIELDS of an attribute's field number `index`, counted from 0.
///
/// The fields that the attribute's mad_dump_ function shows come first, in its order. Fields that
/// hold only in one layout or within an entry are left out: those of PortExtendedSpeedsCounters under
/// RS-FEC, of ATS services, and of congestion control's logs and tables.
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
/// Letter case and white space around the label do not count. It also finds the fields that
/// madx_field_at() leaves out; read one that belongs to an entry from the start of that entry. Where
/// two layouts share a label, it means the one without RS-FEC, or a switch's CongestionLog. Write
/// "RSFEC." or "CA." before the label for the other. Returns -1 with ENOENT if there is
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

/// Decodes the width, speed and data rate of a port's link from its 64 bytes of PortInfo, into `*rate`.
///
/// For a port of a switch, `port0_info` must be the PortInfo of port 0, which says which speed fields
/// are valid. For any other port it is NULL. `mlnx_info` is NULL or the port's
/// IB_ATTR_MLNX_EXT_PORT_INFO, without which FDR10 shows as QDR. Returns 0, or -1 with ENOLINK if
/// the link is down, EPROTO for a width or speed that this release does not know, or EINVAL for a
/// null `port_info` or `rate`. A failure leaves `*rate` as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_link_rate(
    port_info: *const c_void,
    port0_info: *const c_void,
    mlnx_info: *const c_void,
    rate: Ptr<LinkRate>,
) -> c_int {
    let end_port = if port0_info.is_null() { port_info } else { port0_info };
    // SAFETY: each pointer is null or holds its attribute, and no more than that is read.
    let (own, end_port, mellanox) = unsafe {
        (
            Region::new(port_info, SMP_DATA_SIZE),
            Region::new(end_port, SMP_DATA_SIZE),
            Region::new(mlnx_info, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F.span().end),
        )
    };
    entry(|| {
        let (rate, mut link) = (rate.required()?, LinkFields::parse(&own.required()?.read()));
        if !mlnx_info.is_null() {
            link.add_mellanox_info(&mellanox.read());
        }
        let capabilities = Capabilities::of(&end_port.read());
        let failure = if link.is_up() { Error::Protocol } else { Error::Device(Errno::ENOLINK) };
        let (active, supported) =
            (link.active(capabilities).ok_or(failure)?, link.supported(capabilities));
        rate.write(LinkRate {
            bits_per_second: active.speed.bits_per_second(active.lanes),
            speed_name: active.speed.name().as_ptr(),
            lanes: active.lanes.into(),
            speed: active.speed.bit().into(),
            supported_lanes: supported.widths.into(),
            supported_speeds: supported.speeds.into(),
        });
        Ok(0)
    })
}
