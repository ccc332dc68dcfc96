//! One request and its whole reply
//!
//! In SA, device management and vendor range 2, requests and replies may have any length. Where the
//! kernel puts the reply together, as it does for a port's SA agent, the timeout must cover the
//! whole table. Otherwise each segment restarts it.

use std::ffi::{c_int, c_uint, c_void};

use super::{base_version, data_pointer, narrow};
use crate::boundary::{ConstRpcPtr, Handle, Held, Port, io_entry, items, required, status_of};
use crate::frame;
use ibmad_engine::address::PortId;
use ibmad_engine::error::Result;
use ibmad_engine::memory::{BoxSpace, try_arc};
use ibmad_engine::port::Queue;
use ibmad_engine::proto::queue::Completion;
use ibmad_engine::proto::sa_table::TableQuery;
use ibmad_engine::umad::Umad;
use ibmad_engine::wire::Request;

/// `struct madx_reply`, and behind it what that points to.
#[repr(C)]
pub struct HeldReply {
    tag: u64,
    error: c_int,
    status: u32,
    data: *const u8,
    size: usize,
    record_size: usize,
    record_count: usize,
    owned: Vec<u8>,
}

pub(super) fn hand_out(
    (space, Completion { tag, outcome }): (BoxSpace<HeldReply>, Completion),
) -> *mut HeldReply {
    let error = outcome.as_ref().err().copied();
    let reply = outcome.unwrap_or_default();
    let held = HeldReply {
        tag,
        error: error.map_or(0, |error| error.errno() as c_int),
        status: status_of(&error.map_or(Ok(()), Err)).into(),
        data: data_pointer(&reply.data),
        size: reply.data.len(),
        record_size: reply.record_size,
        record_count: reply.record_count,
        owned: reply.data,
    };
    let reply = space.fill(held).into_raw();
    // SAFETY: the reply is a box, which nothing else owns until the call has returned it.
    unsafe { frame::own(reply.cast(), |reply, _| madx_reply_free(reply.cast())) };
    reply
}

/// Opens a queue for one call. It is held as a handle is, so that a call that never returns leaves
/// nothing behind.
fn own_queue(port: Handle<Port>) -> Result<Held<Queue<Umad>>> {
    port.hold()?.pass_to(Queue::open).and_then(try_arc).map(Held::new)
}

/// A request of any length, and its data.
///
/// # Safety
/// `data` is null, or holds `rpc->datasz` initialised bytes, unchanged while the slice lives.
pub(super) unsafe fn request<'a>(
    rpc: ConstRpcPtr,
    data: *const c_void,
) -> Result<(Request, &'a [u8])> {
    let (request, size) = rpc.request(!data.is_null(), usize::MAX)?;
    // SAFETY: `size` is 0 for null, and otherwise the `datasz` that `data` holds.
    let data = unsafe { items(data.cast(), size) }?;
    // The struct may hold the status of an earlier failure.
    Ok((Request { status: 0, base_version: base_version(rpc.class()?), ..request }, data))
}

/// Sends the request that `rpc` describes to `to`, and waits for its whole reply.
///
/// The arguments are as for madx_queue_rpc(), and the limits are a queue's defaults. Returns a
/// reply, whose `error` tells how it went, for madx_reply_free(). Returns NULL with EINVAL or
/// ENOMEM, as madx_queue_rpc() fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_call(
    port: Handle<Port>,
    rpc: ConstRpcPtr,
    to: Option<&PortId>,
    payload: *const c_void,
) -> *mut HeldReply {
    io_entry(|| {
        // SAFETY: `payload` is null, or holds `rpc->datasz` initialised bytes.
        let (request, data) = unsafe { request(rpc, payload) }?;
        let queue = own_queue(port)?;
        queue.submit_call(&request, required(to)?, data)?;
        queue.next(-1, BoxSpace::new).map(hand_out)
    })
}

/// Fetches the table of attribute `attrid` from the subnet administrator.
///
/// `mask` selects the components of the `query_size` bytes at `query` that records must match; with
/// 0 the query may be NULL. `sm_key` is 0 for an untrusted query. `sa` gets QP 1 and the default
/// Q_Key where it has 0. NULL means this port's subnet manager of the moment, with a GRH if the
/// port requires one; the reply has EHOSTUNREACH if none is known. Returns a reply as madx_call()
/// does, or NULL with ENOMEM, or with EINVAL for a bad argument or a port without IB_SA_CLASS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_sa_table(
    port: Handle<Port>,
    sa: Option<&PortId>,
    attrid: c_uint,
    mask: u64,
    query: *const c_void,
    query_size: usize,
    sm_key: u64,
) -> *mut HeldReply {
    io_entry(|| {
        // SAFETY: `query` is null, or holds `query_size` initialised bytes.
        let record = unsafe { items(query.cast(), query_size) }?;
        let query = TableQuery { attribute: narrow(attrid)?.into(), mask, record, sm_key };
        own_queue(port)?.fetch_sa_table(sa, &query, BoxSpace::new).map(hand_out)
    })
}

/// Frees a reply and its data; NULL is ignored. A reply may outlive its queue and its port.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_reply_free(reply: *mut HeldReply) {
    if !reply.is_null() {
        // SAFETY: the reply is a box from `hand_out`, and is not used again.
        drop(unsafe { Box::from_raw(reply) });
    }
}
