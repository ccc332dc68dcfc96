//! Send, receive and respond to single MADs
//!
//! `umad` is a libibumad buffer of umad_size() + 256 bytes. Success leaves errno 0.

use std::ffi::{c_int, c_void};

use crate::boundary::{
    Handle, In, Port, Ptr, RmppHeader, RpcPtr, UmadPtr, entry, io_entry, required,
};
use crate::log::{Cause, say};
use ibmad_engine::address::PortId;
use ibmad_engine::error::Error;
use ibmad_engine::wire::Packet;

pub(super) fn warn_of_send(error: &Error) {
    if let Error::Send(errno) = *error {
        say!(Warning, "mad_send_via", "send failed; {}", Cause(errno));
    }
}

/// Sends one MAD, once, without waiting.
///
/// `data` is NULL or holds `rpc->datasz` bytes, and `rmpp` may be NULL. A zero `rpc->trid` is drawn
/// and written back. The reply, or a timeout notice, comes through mad_receive_via(). Returns 0, or
/// -1 with EINVAL for a bad argument or with the kernel's errno.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_send_via(
    rpc: RpcPtr,
    dport: In<PortId>,
    rmpp: In<RmppHeader>,
    data: *mut c_void,
    srcport: Handle<Port>,
) -> c_int {
    io_entry(|| {
        let (port, to, header) = (srcport.hold()?, required(dport)?, rmpp.map(RmppHeader::to_wire));
        // SAFETY: `data` is null or holds `rpc->datasz` bytes.
        let (mut request, [data]) = unsafe { rpc.request_with([data]) }?;
        let sent = port.send(&mut request, to, header.as_ref(), &data.read());
        rpc.set_tid(request.tid);
        sent.inspect_err(warn_of_send).map(|()| 0)
    })
}

/// Waits for the next MAD that no other call is waiting for, and returns `umad`.
///
/// A null `umad` gets a new buffer, for mad_free(). A `timeout` of 0 takes the port's, and a
/// negative one never ends. A non-zero umad_status() marks a timeout notice. If the descriptor is
/// readable, the call returns promptly: a notice then stands in for a packet that is skipped, such
/// as a late reply or a request longer than one MAD.
///
/// Returns NULL with ETIMEDOUT, EINTR for a signal, EIO for a removed device, ENOMEM, or EINVAL for
/// a null `srcport`. It returns NULL with ENOSPC for a reply longer than one MAD, and leaves that
/// for umad_recv() with a larger buffer; the next call that reads the port discards it.
#[unsafe(no_mangle)]
pub extern "C" fn mad_receive_via(
    umad: UmadPtr,
    timeout: c_int,
    srcport: Handle<Port>,
) -> *mut c_void {
    io_entry(|| {
        let mut packet = Packet::empty();
        let received = srcport.hold()?.receive(&mut packet, timeout);
        // As after libibumad's ENOSPC, the program's own buffer gets the reply's start and length.
        if let (Err(Error::MoreThanOneMad), Ok(mut buffer)) = (received, umad.buffer()) {
            buffer.set_packet(&packet);
        }
        received.inspect_err(|error| {
            say!(Debug, "mad_receive_via", "recv failed: {}", Cause(error.errno()))
        })?;
        let umad = umad.or_allocate()?;
        umad.buffer()?.set_packet(&packet);
        Ok(umad.start())
    })
}

/// Turns the request in `umad` into its response, with status `rstatus`, and sends it.
///
/// Put the answer's data into the MAD first. A null `portid` sends it back the way the request
/// came. Returns 0, or -1 with EINVAL for a bad argument or with the kernel's errno.
#[unsafe(no_mangle)]
pub extern "C" fn mad_respond_via(
    umad: UmadPtr,
    portid: Ptr<PortId>,
    rstatus: u32,
    srcport: Handle<Port>,
) -> c_int {
    io_entry(|| {
        let (mut buffer, port) = (umad.buffer()?, srcport.hold()?);
        let mut packet = buffer.packet();
        let mut respond = |to: Option<&mut PortId>| port.respond(&mut packet, to, rstatus as u16);
        let sent = match portid.required() {
            Ok(to) => to.follow(|to| respond(Some(to))),
            Err(_) => respond(None),
        };
        buffer.set_packet(&packet);
        sent.map(|()| 0).inspect_err(|error| {
            say!(Debug, "mad_respond_via", "send failed; {}", Cause(error.errno()))
        })
    })
}

/// Returns a zeroed libibumad buffer for one MAD, or NULL with ENOMEM.
#[unsafe(no_mangle)]
pub extern "C" fn mad_alloc() -> *mut c_void {
    entry(|| UmadPtr::NULL.or_allocate().map(UmadPtr::start))
}

/// Frees a buffer from mad_alloc(), mad_receive_via() or umad_alloc(); NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_free(umad: *mut c_void) {
    // SAFETY: `umad` is null, or came from calloc here or in libibumad and is not used again.
    unsafe { libc::free(umad) }
}
