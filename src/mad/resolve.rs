//! Find the address of a port
//!
//! These calls ask the local port and the subnet administrator, so `srcport` must have been opened
//! with the classes IB_SMI_DIRECT_CLASS and IB_SA_CLASS. If `sm_id` is NULL or has no valid LID,
//! the subnet manager is looked up first, which fails with ENXIO if there is none. A `timeout` is
//! in milliseconds and applies to each query. Where the port's timeout is longer, that counts.

use std::ffi::c_int;

use crate::boundary::{
    AddressKind, ConstHandle, GidArgument, Port, Ptr, Str, entry, io_entry, required,
};
use crate::log::say;
use ibmad_engine::address::{Gid, PortId};
use ibmad_engine::error::{Error, Result};
use ibmad_engine::proto::resolve::{Lookup, Notation};

/// Makes a look-up and writes its result to `found`. It works on copies of both addresses, because
/// a caller may pass the same struct as `found` and as `sm`.
fn look_up(
    port: ConstHandle<Port>,
    lookup: Lookup,
    found: Ptr<PortId>,
    sm: Ptr<PortId>,
    timeout_ms: c_int,
) -> Result<c_int> {
    let port = port.hold()?;
    found.edit(|found| {
        let sm_before = sm.read().unwrap_or(PortId::LOCAL);
        let mut sm_after = sm_before;
        let outcome = port.look_up(lookup, found, &mut sm_after, timeout_ms);
        if sm_after != sm_before {
            sm.write(sm_after);
        }
        outcome.map(|()| 0)
    })
}

/// Fills `sm_id` with the subnet manager's LID and SL.
///
/// Returns 0, or -1 with ENXIO if the port knows of no subnet manager, or with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_smlid_via(
    sm_id: Ptr<PortId>,
    timeout: c_int,
    srcport: ConstHandle<Port>,
) -> c_int {
    io_entry(|| {
        let port = srcport.hold()?;
        sm_id.edit(|sm| port.find_subnet_manager(sm, timeout)).map(|()| 0)
    })
}

/// Sets the LID, SL and GID of `portid` to those of the port with GUID `*guid`.
///
/// If `portid->gid` already holds a subnet prefix, that prefix is used. If `guid` is NULL, the GUID
/// is taken from `portid->gid` too. Returns 0, or -1 with errno as mad_rpc(); EIO usually means
/// that there is no such port.
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_guid_via(
    portid: Ptr<PortId>,
    guid: Ptr<u64>,
    sm_id: Ptr<PortId>,
    timeout: c_int,
    srcport: ConstHandle<Port>,
) -> c_int {
    io_entry(|| look_up(srcport, Lookup::Guid(guid.read()), portid, sm_id, timeout))
}

/// Sets the LID of `portid` to that of the port with `gid`. Returns 0, or -1 with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_gid_via(
    portid: Ptr<PortId>,
    gid: GidArgument,
    sm_id: Ptr<PortId>,
    timeout: c_int,
    srcport: ConstHandle<Port>,
) -> c_int {
    io_entry(|| look_up(srcport, Lookup::Gid(required(gid.read())?), portid, sm_id, timeout))
}

/// Gets the address of the local port.
///
/// `portid` gets the port's LID and the SL that leads to its subnet manager, `portnum` gets the
/// port's number, and `gid` gets its GID. Any of them may be NULL. Returns 0, or -1 with errno as
/// mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn ib_resolve_self_via(
    portid: Ptr<PortId>,
    portnum: Ptr<c_int>,
    gid: Ptr<Gid>,
    srcport: ConstHandle<Port>,
) -> c_int {
    io_entry(|| {
        let local = srcport.hold()?.find_local_port()?;
        if let Some(address) = portid.read() {
            portid.write(PortId { lid: local.lid.into(), sl: local.sm_sl, ..address });
        }
        portnum.write(local.number.into());
        gid.write(local.gid);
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
pub extern "C" fn ib_resolve_portid_str_via(
    portid: Ptr<PortId>,
    addr_str: Str,
    dest: AddressKind,
    sm_id: Ptr<PortId>,
    srcport: ConstHandle<Port>,
) -> c_int {
    entry(|| {
        let text = required(addr_str.get())?.to_bytes();
        let lookup = portid.edit(|address| {
            *address = PortId::LOCAL;
            notation(dest)?.read(text, address)
        })?;
        Ok(lookup.map_or(0, |lookup| io_entry(|| look_up(srcport, lookup, portid, sm_id, 0))))
    })
}

fn notation(kind: AddressKind) -> Result<Notation> {
    Notation::with_number(kind).ok_or_else(|| {
        say!(Warning, "ib_resolve_portid_str_via", "bad dest_type {}", kind as c_int);
        Error::Invalid
    })
}
