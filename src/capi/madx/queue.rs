//! Many requests in flight
//!
//! Submitting copies its arguments and never waits. Every accepted request yields exactly one
//! reply, with its `tag`, in order of completion. Queues, servers and blocking calls may share a
//! port, from any number of threads.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;

use super::replies::{Reply, hand_out, request};
use super::{narrow, within};
use crate::address::PortId;
use crate::capi::boundary::{
    ConstHandle, ConstRpcPtr, Handle, OwnedHandle, Port, entry, io_entry, required,
};
use crate::error::{Error, Result};
use crate::proto::class::{self, Operation, performance};
use crate::queue::Options;
use crate::umad::Umad;
use crate::wire::method;

pub type Queue = crate::queue::Queue<Umad>;
/// `enum madx_queue_option`.
pub type QueueOption = c_uint;

fn set(options: &mut Options, option: QueueOption, value: c_uint) -> Result<()> {
    let window = |least| within(value, least..=Options::LARGEST_WINDOW);
    match option {
        1 => options.window = window(1)?,
        2 => options.smp_window = window(1)?,
        3 => options.per_destination = window(1)?,
        4 => options.overdue_window = window(0)?,
        5 => options.fails_fast = within(value, 0..=1)? == 1,
        6 => options.max_reply = within(value, 1..)?,
        _ => return Err(Error::Invalid),
    }
    Ok(())
}

/// Opens a queue on a port, and keeps the port's descriptor open until it is closed.
///
/// Returns NULL with EINVAL for a null `port`.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_open(port: Handle<Port>) -> OwnedHandle<Queue> {
    entry(|| Ok(OwnedHandle::new(Arc::new(Queue::open(port.hold()?)))))
}

/// Sets an option, for the requests that have not gone out yet.
///
/// Returns 0, or -1 with EINVAL for a null `queue`, an unknown option or a value outside its range.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_set(
    queue: Handle<Queue>,
    option: QueueOption,
    value: c_uint,
) -> c_int {
    entry(|| queue.hold()?.configure(|options| set(options, option, value)).map(|()| 0))
}

/// Submits the request that `rpc` describes, as mad_rpc() reads it.
///
/// `payload` is NULL, or holds `rpc->datasz` bytes that go to `rpc->dataoffs`; in a class with RMPP
/// they may reach past the MAD. The request gets a TID of its own, whatever `rpc->trid` says.
/// Returns 0, or -1 with ENOMEM, or with EINVAL for a null pointer, an address that mad_rpc()
/// refuses or that names no port, a class with no agent on the port, a response method, or data
/// that does not fit. A long request may also fail with the kernel's errno for the agent it needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_queue_rpc(
    queue: Handle<Queue>,
    rpc: ConstRpcPtr,
    to: Option<&PortId>,
    payload: *const c_void,
    tag: u64,
) -> c_int {
    io_entry(|| {
        // SAFETY: `payload` is null, or holds `rpc->datasz` initialised bytes.
        let (request, data) = unsafe { request(rpc, payload) }?;
        queue.hold()?.submit(&request, required(to)?, data, tag).map(|()| 0)
    })
}

/// Submits a Get of a subnet management attribute, with the port's M_Key and timeout.
///
/// It is routed as smp_query_via() routes it. Returns 0, or -1 with errno as madx_queue_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_smp(
    queue: Handle<Queue>,
    to: Option<&PortId>,
    attrid: c_uint,
    r#mod: c_uint,
    tag: u64,
) -> c_int {
    io_entry(|| {
        let (queue, mut to) = (queue.hold()?, *required(to)?);
        let get = Operation::new(method::GET, narrow(attrid)?.into(), r#mod, 0);
        let request = class::smp(&mut to, get, queue.port().settings.m_key());
        queue.submit(&request, &to, &[], tag).map(|()| 0)
    })
}

/// Submits a Get of the counters of `port`, 0 to 255, with the port's timeout.
///
/// It is addressed as pma_query_via() addresses it. Returns 0, or -1 with errno as madx_queue_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_pma(
    queue: Handle<Queue>,
    to: Option<&PortId>,
    port: c_int,
    attrid: c_uint,
    tag: u64,
) -> c_int {
    io_entry(|| {
        let (queue, mut to, mut data) = (queue.hold()?, *required(to)?, [0; 2]);
        within(port as c_uint, 0..=255)?;
        let get = Operation::new(method::GET, narrow(attrid)?.into(), 0, 0);
        let request = performance::request(&mut to, get, port, &mut data);
        queue.submit(&request, &to, &data, tag).map(|()| 0)
    })
}

/// Drives the queue, and returns the next reply, for madx_reply_free().
///
/// A `timeout_ms` of 0 does not wait, and -1 has no limit. Signals do not end the wait. Returns NULL
/// with ENOENT when no request is left, EAGAIN when the time ran out, ECANCELED if another thread
/// closed the queue meanwhile, or EINVAL for a null `queue`.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_next(queue: Handle<Queue>, timeout_ms: c_int) -> *mut Reply {
    io_entry(|| queue.hold()?.next(timeout_ms).map(hand_out))
}

/// Returns how many milliseconds an event loop may poll mad_rpc_portid() before it calls
/// madx_queue_next() with 0.
///
/// That is 0 when a reply is ready or a request can go out, and -1 when the queue is idle. A null
/// `queue` gives -1 with EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_timeout(queue: ConstHandle<Queue>) -> c_int {
    io_entry(|| queue.hold()?.timeout())
}

/// Closes a queue; NULL is ignored. Pending requests are abandoned, and their replies reach nobody.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_close(queue: OwnedHandle<Queue>) {
    queue.reclaim().inspect(|queue| queue.close());
}
