//! Find the address of a port
//!
//! These calls ask the local port and the subnet administrator, so they need the classes
//! IB_SMI_DIRECT_CLASS and IB_SA_CLASS. An `sm_id` that is NULL or has no valid LID is looked up. A
//! `timeout` applies to each query; 0 takes the port's.

use std::ffi::{CStr, c_char, c_int};

use super::boundary::{entry, hold, io_entry, required, string};
use super::log::say;
use super::sa::read_gid;
use super::types::{AddressKind, GidArgument, Port};
use crate::address::{DrPath, Gid, PortId, is_unicast, or_permissive, parse_gid};
use crate::error::{Error, Result};
use crate::resolve::Resolver;
use crate::umad::Umad;

const BY_LID: AddressKind = 0;
const BY_ROUTE: AddressKind = 1;
const BY_GUID: AddressKind = 2;
const BY_LID_THEN_ROUTE: AddressKind = 3;
const BY_GID: AddressKind = 4;

/// Runs a look-up on copies of both addresses, because a caller may pass one struct as both.
///
/// # Safety
/// The pointer rules.
unsafe fn look_up(
    port: *const Port,
    timeout_ms: c_int,
    found: *mut PortId,
    sm: *mut PortId,
    query: impl FnOnce(Resolver<Umad>, &mut PortId, &mut PortId) -> Result<()>,
) -> Result<c_int> {
    // SAFETY: the pointer rules.
    unsafe {
        let (port, mut found_copy) = (hold(port)?, *required(found.as_ref())?);
        let sm_before = sm.as_ref().copied().unwrap_or(PortId::LOCAL);
        let mut sm_copy = sm_before;
        let outcome = query(Resolver { port: &port, timeout_ms }, &mut found_copy, &mut sm_copy);
        if !sm.is_null() && sm_copy != sm_before {
            *sm = sm_copy;
        }
        *found = found_copy;
        outcome.map(|()| 0)
    }
}

/// Fills `sm_id` with the subnet manager's LID and SL. Returns 0, or -1 with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_smlid_via(
    sm_id: Option<&mut PortId>,
    timeout: c_int,
    srcport: *const Port,
) -> c_int {
    io_entry(|| {
        // SAFETY: the pointer rules.
        let port = unsafe { hold(srcport) }?;
        Resolver { port: &port, timeout_ms: timeout }.subnet_manager(required(sm_id)?).map(|()| 0)
    })
}

/// Sets the LID, SL and GID of `portid` to those of the port with GUID `*guid`.
///
/// A subnet prefix already in `portid->gid` is used, and so is its GUID if `guid` is NULL. Returns
/// 0, or -1 with errno as mad_rpc(); EIO usually means that there is no such port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_guid_via(
    portid: *mut PortId,
    guid: *mut u64,
    sm_id: *mut PortId,
    timeout: c_int,
    srcport: *const Port,
) -> c_int {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let guid = guid.as_ref().copied();
        look_up(srcport, timeout, portid, sm_id, |resolver, found, sm| {
            resolver.by_guid(found, guid, sm)
        })
    })
}

/// Sets the LID of `portid` to that of the port with `gid`. Returns 0, or -1 with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_gid_via(
    portid: *mut PortId,
    gid: GidArgument,
    sm_id: *mut PortId,
    timeout: c_int,
    srcport: *const Port,
) -> c_int {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let gid = read_gid(gid)?;
        look_up(srcport, timeout, portid, sm_id, |resolver, found, sm| {
            resolver.by_gid(found, &gid, sm)
        })
    })
}

/// Gets the local port's LID and its SM's SL into `portid`, and the port's number and GID unless
/// those pointers are NULL.
///
/// Returns 0, or -1 with errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_self_via(
    portid: *mut PortId,
    portnum: *mut c_int,
    gid: *mut Gid,
    srcport: *const Port,
) -> c_int {
    // SAFETY: the pointer rules; one reference lives at a time, as `gid` may lie in `portid`.
    io_entry(|| unsafe {
        let local = Resolver { port: &*hold(srcport)?, timeout_ms: 0 }.local_port()?;
        if let Some(address) = portid.as_mut() {
            (address.lid, address.sl) = (local.lid.into(), local.sm_sl);
        }
        if let Some(number) = portnum.as_mut() {
            *number = local.number.into();
        }
        if let Some(gid) = gid.as_mut() {
            *gid = local.gid;
        }
        Ok(0)
    })
}

/// Fills `portid` from the text `addr_str`, which `dest` says how to read.
///
/// IB_DEST_LID and IB_DEST_GUID take a number as strtol() reads it: decimal, hex after 0x, or octal
/// after 0. IB_DEST_DRPATH takes a route as str2drpath() does, IB_DEST_DRSLID a LID, one separator
/// and a route, and IB_DEST_GID an IPv6 address. Returns 0, or -1 with EINVAL for bad text or with
/// errno as mad_rpc().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_resolve_portid_str_via(
    portid: *mut PortId,
    addr_str: *mut c_char,
    dest: AddressKind,
    sm_id: *mut PortId,
    srcport: *const Port,
) -> c_int {
    // SAFETY: the pointer rules. `found` is not used once another entry point has been given it.
    unsafe {
        let (Some(found), Some(text)) = (portid.as_mut(), string(addr_str)) else {
            return entry(|| Err(Error::Invalid));
        };
        *found = PortId::LOCAL;
        match dest {
            BY_LID => entry(|| leading_lid(text).map(|(lid, _)| found.lid = lid).map(|()| 0)),
            BY_ROUTE => entry(|| found.path.parse(text.to_bytes(), 0, 0).map(|()| 0)),
            BY_GUID => io_entry(|| {
                let guid = required(Some(leading_number(text).0).filter(|&guid| guid != 0))?;
                look_up(srcport, 0, portid, sm_id, |resolver, found, sm| {
                    resolver.by_guid(found, Some(guid), sm)
                })
            }),
            BY_LID_THEN_ROUTE => io_entry(|| {
                let (lid, rest) = leading_lid(text)?;
                let mut path = DrPath::LOCAL;
                path.parse(rest.get(1..).unwrap_or_default(), 0, 0)?;
                found.lid = lid;
                let local = Resolver { port: &*hold(srcport)?, timeout_ms: 0 }.local_port()?;
                found.path = DrPath { source_lid: or_permissive(local.lid), ..path };
                Ok(0)
            }),
            BY_GID => io_entry(|| {
                let gid = parse_gid(text.to_bytes())?;
                look_up(srcport, 0, portid, sm_id, |resolver, found, sm| {
                    resolver.by_gid(found, &gid, sm)
                })
            }),
            _ => entry(|| {
                say!(Warning, "ib_resolve_portid_str_via", "bad dest_type {}", dest as c_int);
                Err(Error::Invalid)
            }),
        }
    }
}

/// The number that the text starts with, as C reads it, and the rest.
fn leading_number(text: &CStr) -> (u64, &[u8]) {
    let mut end = std::ptr::null_mut();
    // SAFETY: the text is terminated.
    let number = unsafe { libc::strtoull(text.as_ptr(), &mut end, 0) };
    (number, &text.to_bytes()[end.addr() - text.as_ptr().addr()..])
}

fn leading_lid(text: &CStr) -> Result<(c_int, &[u8])> {
    let (lid, rest) = leading_number(text);
    required(is_unicast(lid as i64).then_some((lid as c_int, rest)))
}
