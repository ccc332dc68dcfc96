//! Serve requests, with answers of any length
//!
//! The server runs RMPP, drops repeats and stale requests, and answers BUSY and unknown attributes
//! by itself. Transfers move only inside madx_server_next(), so keep calling that.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::{Mutex, PoisonError};

use super::{OMNI_PATH, base_version, data_pointer, narrow, within};
use crate::boundary::{
    ConstHandle, Handle, Held, Holdable, OwnedHandle, Port, io_entry, items, port_entry, required,
};
use crate::frame;
use ibmad_engine::address::PortId;
use ibmad_engine::error::{Errno, Error, Result};
use ibmad_engine::field::{IB_SA_COMPMASK_F, IB_SA_MKEY_F};
use ibmad_engine::memory::{Arc, BoxSpace, try_arc};
use ibmad_engine::proto::server::{Answer, Incoming, Options, Selection, Selector};
use ibmad_engine::time::{MILLISECOND, Micros};
use ibmad_engine::umad::Umad;

type OpenServer = ibmad_engine::port::Server<Umad>;

/// `struct madx_server`. Its requests may outlive it, so closing empties it, and a forgotten request
/// then keeps no descriptor open.
pub struct Server(Mutex<Option<Arc<OpenServer>>>);

impl Holdable for Server {}

impl Server {
    fn with_slot<R>(&self, work: impl FnOnce(&mut Option<Arc<OpenServer>>) -> R) -> R {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn hold_open(&self) -> Result<Held<OpenServer>> {
        self.with_slot(|open| open.clone()).map(Held::new).ok_or(Error::Closed)
    }
}

/// `enum madx_server_option`.
pub type ServerOption = c_uint;

const ANY_PKEY: c_uint = c_uint::MAX;

/// `struct madx_request`, and behind it what only the library needs.
#[repr(C)]
pub struct HeldRequest {
    from: PortId,
    method: c_uint,
    attribute: c_uint,
    modifier: c_uint,
    tid: u64,
    mask: u64,
    sm_key: u64,
    data: *const u8,
    size: usize,
    incoming: Incoming,
    server: Arc<Server>,
}

impl HeldRequest {
    fn new(server: Arc<Server>, incoming: Incoming) -> Self {
        let (first, mut from) = (&incoming.first, incoming.from.port_id());
        from.path = first.directed_path().unwrap_or(from.path);
        let is_sa = first.has_sa_header();
        Self {
            from,
            method: first.method().into(),
            attribute: first.attribute(),
            modifier: first.modifier(),
            tid: first.tid(),
            mask: if is_sa { IB_SA_COMPMASK_F.get64(first) } else { 0 },
            sm_key: if is_sa { IB_SA_MKEY_F.get64(first) } else { 0 },
            data: data_pointer(&incoming.data),
            size: incoming.data.len(),
            server,
            incoming,
        }
    }
}

fn set(options: &mut Options, option: ServerOption, value: c_uint) -> Result<()> {
    let span = || within(value, 1..).map(|milliseconds| milliseconds as Micros * MILLISECOND);
    match option {
        1 => options.contexts = within(value, 1..)?,
        2 => options.request_ttl = span()?,
        3 => options.max_request = within(value, 1..)?,
        4 if value == ANY_PKEY => options.pkey_index = None,
        4 => options.pkey_index = Some(narrow(value)?),
        5 => options.timers.timeout = span()?,
        6 => options.timers.resends = value,
        _ => return Err(Error::Invalid),
    }
    Ok(())
}

/// Serves the requests of a class that match one of `count` routes.
///
/// `oui` counts in vendor range 2. The server keeps the port's descriptor open until it is closed.
/// With MADX_OMNI_PATH in `mgmt_class` it serves Omni-Path's MADs, in the management partition only.
/// Returns NULL with EBUSY if the port has a server for this class and OUI, EPERM if it is no full
/// member of that partition, ENOMEM, or EINVAL for a null pointer, no routes, an unknown class, a
/// response method, a method that another program serves on this port, or MADX_OMNI_PATH on another
/// link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_server_open(
    port: Handle<Port>,
    mgmt_class: c_int,
    oui: u32,
    routes: *const Selector,
    count: usize,
) -> OwnedHandle<Server> {
    io_entry(|| {
        // SAFETY: `routes` is null or holds `count` routes.
        let routes = unsafe { items(routes, count) }?;
        let class = (mgmt_class & !OMNI_PATH).try_into()?;
        let selection = Selection::new(base_version(mgmt_class), class, oui, routes)?;
        let open = try_arc(port.hold()?.pass_to(|port| OpenServer::open(port, selection))?)?;
        try_arc(Server(Mutex::new(Some(open)))).map(OwnedHandle::new)
    })
}

/// Sets an option; transfers under way keep their timers.
///
/// Returns 0, or -1 with EINVAL for a null `server`, an unknown option or a value outside its range.
#[unsafe(no_mangle)]
pub extern "C" fn madx_server_set(
    server: Handle<Server>,
    option: ServerOption,
    value: c_uint,
) -> c_int {
    port_entry(|| {
        server.hold()?.hold_open()?.configure(|options| set(options, option, value)).map(|()| 0)
    })
}

/// Drives the transfers under way, and returns the next request, for madx_answer() or madx_drop().
///
/// A `timeout_ms` of 0 does not wait, and -1 has no limit. Returns NULL with EAGAIN when the time
/// ran out, EINTR for a signal, EIO for a removed device, ECANCELED if another thread closed the
/// server meanwhile, ENOMEM, or EINVAL for a null `server`.
#[unsafe(no_mangle)]
pub extern "C" fn madx_server_next(server: Handle<Server>, timeout_ms: c_int) -> *mut HeldRequest {
    io_entry(|| {
        let server = server.hold()?;
        let (space, incoming) = server.hold_open()?.next(timeout_ms, BoxSpace::new)?;
        let request = space.fill(HeldRequest::new(server.share(), incoming)).into_raw();
        // SAFETY: the request is a box, which nothing else owns until the call has returned it.
        unsafe { frame::own(request.cast(), |request, _| madx_drop(request.cast())) };
        Ok(request)
    })
}

/// Answers with a copy of the `size` bytes at `data`, and frees the request. Any thread may call it.
///
/// With SA's header, `record_size` is the distance between records, a multiple of 8; elsewhere it is ignored.
/// Returns 0 once the first MAD is sent. Returns -1, with the request still alive, and with EINVAL
/// for a bad argument, EMSGSIZE for more than the class can carry, or ENOMEM for want of a copy.
/// Returns -1, with the request freed, and with ECANCELED if the server is closed or ECOMM if the
/// device refused the MAD.
///
/// It is no cancellation point, so a cleanup handler that covers the call never runs for it, and
/// the result always says who owns the request. Signals are held back until it ends. After a jump
/// out of it, the program must not touch the request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_answer(
    request: *mut HeldRequest,
    status: u32,
    data: *const c_void,
    size: usize,
    record_size: usize,
) -> c_int {
    // SAFETY: `request` is null or a box from `madx_server_next`, and `data` is null or holds
    // `size` initialised bytes. The request is freed last, because the data may be its own.
    let answer = || unsafe {
        let held = required(request.as_ref())?;
        let sent = match held.server.hold_open() {
            Err(closed) => Err(closed),
            Ok(server) => {
                let (status, attribute) = (narrow(status)?, narrow(held.attribute)?);
                let answer = Answer {
                    status,
                    attribute,
                    modifier: held.modifier,
                    data: items(data.cast(), size)?,
                    record_size,
                };
                server.answer(&held.incoming, &answer)?
            }
        };
        drop(Box::from_raw(request));
        // The kernel's own errno could be taken for one that leaves the request alive.
        sent.map(|()| 0)
            .map_err(|error| if error == Error::Closed { error } else { Error::Send(Errno::ECOMM) })
    };
    frame::run_to_the_end(|| io_entry(answer))
}

/// Frees a request without answering it; NULL is ignored. A repeat then counts as a new request.
///
/// It is no cancellation point, and may be called from a cleanup handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_drop(request: *mut HeldRequest) {
    if !request.is_null() {
        frame::run_to_the_end(|| {
            // SAFETY: the request is a box from `madx_server_next`, and is not used again.
            let held = unsafe { Box::from_raw(request) };
            let _ = held.server.hold_open().map(|server| server.forget(&held.incoming));
        });
    }
}

/// Returns how many milliseconds an event loop may poll mad_rpc_portid() before it calls
/// madx_server_next() with 0.
///
/// That is 0 when there is work, and -1 when the server is idle. But once another thread has read
/// the port it is at most 10, since that thread may read a request that the poll then misses. A
/// null `server` gives -1 with EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn madx_server_timeout(server: ConstHandle<Server>) -> c_int {
    io_entry(|| server.hold()?.hold_open()?.timeout())
}

/// Closes a server and aborts its transfers; NULL is ignored.
///
/// Requests that the program holds stay valid, and must still be answered or dropped.
#[unsafe(no_mangle)]
pub extern "C" fn madx_server_close(server: OwnedHandle<Server>) {
    frame::run_to_the_end(|| {
        let open = server.reclaim().and_then(|server| server.with_slot(Option::take));
        open.inspect(|open| open.close());
    });
}
