//! Subnet administration: queries that one MAD answers
//!
//! The buffer holds 200 bytes. The administrator's address needs a LID; it gets QP 1, and the
//! default Q_Key where it has 0. A longer reply fails with ENOSPC.

use std::ffi::{c_int, c_uint, c_void};

use super::boundary::{hold, io_entry, required};
use super::types::{GidArgument, Port, SaCall};
use crate::address::{Gid, PortId};
use crate::class::sa;
use crate::error::Result;
use crate::wire::{Class, Request};

/// A copy, because a GID may lie in an address or a buffer that the call changes.
///
/// # Safety
/// The pointer rules.
pub(super) unsafe fn read_gid(gid: GidArgument) -> Result<Gid> {
    // SAFETY: the pointer rules.
    required(unsafe { gid.cast::<Gid>().as_ref() }.copied())
}

/// Sends the query `sa` with the 200 bytes at `rcvbuf`, and replaces them with the reply's.
///
/// `sa->recsz` gets the record size in 8-byte words. Returns `rcvbuf`, or NULL with errno as
/// mad_rpc_rmpp().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sa_rpc_call(
    srcport: *const Port,
    rcvbuf: *mut c_void,
    portid: Option<&mut PortId>,
    sa: Option<&mut SaCall>,
    timeout: c_uint,
) -> *mut u8 {
    io_entry(|| {
        // SAFETY: the pointer rules.
        let (port, data) = unsafe { (hold(srcport)?, rcvbuf.cast::<sa::Data>().as_mut()) };
        let (to, call) = (required(portid)?, required(sa)?);
        let request = Request::new(Class::SA, call.method as u8, call.attribute, call.modifier);
        let request =
            Request { mask: call.mask, tid: call.tid, timeout_ms: timeout as i32, ..request };
        let record_size =
            sa::call(&port, request, to, data.unwrap_or(&mut [0; size_of::<sa::Data>()]));
        if to.lid > 0 {
            call.record_size = record_size.unwrap_or(0);
        }
        record_size.map(|_| rcvbuf.cast())
    })
}

/// Gets the PathRecord from `srcgid` to `destgid` into the 200 bytes at `buf`.
///
/// Returns the destination's LID. On failure it warns and returns -1, with errno as mad_rpc_rmpp().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_path_query_via(
    srcport: *const Port,
    srcgid: GidArgument,
    destgid: GidArgument,
    sm_id: *mut PortId,
    buf: *mut c_void,
) -> c_int {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (port, source, destination) = (hold(srcport)?, read_gid(srcgid)?, read_gid(destgid)?);
        let (to, data) = (required(sm_id.as_mut())?, required(buf.cast::<sa::Data>().as_mut())?);
        sa::path(&port, &source, &destination, to, 0, data).map(c_int::from)
    })
}

/// Gets the NodeRecord of the port with GUID `guid` into the 200 bytes at `buf`.
///
/// Returns 0. On failure it warns and returns -1, with errno as mad_rpc_rmpp().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ib_node_query_via(
    srcport: *const Port,
    guid: u64,
    sm_id: Option<&mut PortId>,
    buf: *mut c_void,
) -> c_int {
    io_entry(|| {
        // SAFETY: the pointer rules.
        let (port, data) = unsafe { (hold(srcport)?, required(buf.cast::<sa::Data>().as_mut())?) };
        sa::node(&port, guid, required(sm_id)?, data).map(|()| 0)
    })
}
