//! Many requests in flight
//!
//! Submitting copies its arguments and never waits. Every accepted request yields exactly one
//! reply, with its `tag`, in order of completion. Queues, servers and blocking calls may share a
//! port, from any number of threads.
//!
//! For one destination and class, a write waits until the earlier requests have ended, and later
//! ones wait for it.

use std::ffi::{c_int, c_uint, c_void};

use super::replies::{HeldReply, hand_out, request};
use super::{narrow, within};
use crate::boundary::{
    ConstHandle, ConstRpcPtr, Handle, OwnedHandle, Port, io_entry, items, port_entry, required,
};
use crate::frame;
use ibmad_engine::address::PortId;
use ibmad_engine::error::{Error, Result};
use ibmad_engine::memory::{BoxSpace, try_arc};
use ibmad_engine::proto::class::{self, Operation, performance};
use ibmad_engine::proto::queue::Options;
use ibmad_engine::proto::sa_table::TableQuery;
use ibmad_engine::umad::Umad;
use ibmad_engine::wire::method;

pub type Queue = ibmad_engine::port::Queue<Umad>;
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
        7 => options.timeout_ms = within(value, 0..=c_int::MAX as c_uint)? as c_int,
        8 => options.tries = within(value, 0..=c_int::MAX as c_uint)? as u32,
        9 => options.is_interruptible = within(value, 0..=1)? == 1,
        _ => return Err(Error::Invalid),
    }
    Ok(())
}

/// Opens a queue on a port, and keeps the port's descriptor open until it is closed.
///
/// Returns NULL with ENOMEM, or with EINVAL for a null `port`.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_open(port: Handle<Port>) -> OwnedHandle<Queue> {
    io_entry(|| port.hold()?.pass_to(Queue::open).and_then(try_arc).map(OwnedHandle::new))
}

/// Sets an option, for the requests that have not gone out yet.
///
/// MADX_TIMEOUT_MS and MADX_TRIES are for those that are submitted afterwards.
/// Returns 0, or -1 with EINVAL for a null `queue`, an unknown option or a value outside its range.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_set(
    queue: Handle<Queue>,
    option: QueueOption,
    value: c_uint,
) -> c_int {
    port_entry(|| queue.hold()?.configure(|options| set(options, option, value)).map(|()| 0))
}

/// Submits the request that `rpc` describes, as mad_rpc() reads it.
///
/// `payload` is NULL, or holds `rpc->datasz` bytes that go to `rpc->dataoffs`; in a class with RMPP
/// they may reach past the MAD. The request gets a TID of its own, whatever `rpc->trid` says.
/// Outside subnet management, a `to` with QP 0 gets QP 1, and the default Q_Key where it has 0.
/// Returns 0, or -1 with ENOMEM, or with EINVAL for a null pointer, an address that mad_rpc()
/// refuses or that names no port, a class with no agent on the port, a response method, data that
/// does not fit, or MADX_OMNI_PATH on another link. A long request may also fail with the kernel's errno for the agent it needs.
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

/// Submits a reset of the counters of `port` that `mask` selects, as performance_reset_via() sends it.
///
/// Returns 0, or -1 with errno as madx_queue_pma().
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_reset(
    queue: Handle<Queue>,
    to: Option<&PortId>,
    port: c_int,
    mask: c_uint,
    attrid: c_uint,
    tag: u64,
) -> c_int {
    io_entry(|| {
        let (queue, mut to, mut data) =
            (queue.hold()?, *required(to)?, [0; performance::DATA_SIZE]);
        within(port as c_uint, 0..=255)?;
        let set = Operation::new(method::SET, narrow(attrid)?.into(), 0, 0);
        performance::select_counters(&mut data, attrid, mask);
        let request = performance::request(&mut to, set, port, &mut data);
        queue.submit(&request, &to, &data, tag).map(|()| 0)
    })
}

/// Submits the request for a table that madx_sa_table() would send.
///
/// A null `sa` is looked up at each call, which reads the port's files in sysfs. Returns 0, or -1
/// with errno as madx_sa_table().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_queue_sa(
    queue: Handle<Queue>,
    sa: Option<&PortId>,
    attrid: c_uint,
    mask: u64,
    query: *const c_void,
    query_size: usize,
    sm_key: u64,
    tag: u64,
) -> c_int {
    io_entry(|| {
        // SAFETY: `query` is null, or holds `query_size` initialised bytes.
        let record = unsafe { items(query.cast(), query_size) }?;
        let query = TableQuery { attribute: narrow(attrid)?.into(), mask, record, sm_key };
        queue.hold()?.submit_sa_table(sa, &query, tag).map(|_| 0)
    })
}

/// Returns how many replies madx_queue_next() has yet to give, or 0 with EINVAL for a null `queue`.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_pending(queue: ConstHandle<Queue>) -> usize {
    port_entry(|| queue.hold()?.pending().map(|pending| pending as u64)) as usize
}

/// Ends every unfinished request, and returns how many.
///
/// Each still yields its one reply, with ECANCELED, and nothing more is sent for it. The queue keeps
/// what it has learnt and what is still in flight, so that the next sweep respects every limit.
/// Returns -1 with EINVAL for a null `queue`.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_cancel(queue: Handle<Queue>) -> c_int {
    io_entry(|| queue.hold()?.cancel().map(|count| count.try_into().unwrap_or(c_int::MAX)))
}

/// Drives the queue, and returns the next reply, for madx_reply_free().
///
/// A `timeout_ms` of 0 does not wait, and -1 has no limit. Returns NULL with ENOENT when no request
/// is left, EAGAIN when the time ran out, EINTR for a signal if MADX_INTERRUPTIBLE is set,
/// ECANCELED if another thread closed the queue meanwhile, ENOMEM, or EINVAL for a null `queue`.
/// No reply is lost by any of these.
#[unsafe(no_mangle)]
pub extern "C" fn madx_queue_next(queue: Handle<Queue>, timeout_ms: c_int) -> *mut HeldReply {
    io_entry(|| queue.hold()?.next(timeout_ms, BoxSpace::new).map(hand_out))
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
    frame::run_to_the_end(|| drop(queue.reclaim().inspect(|queue| queue.close())));
}
