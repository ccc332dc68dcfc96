//! Send, receive and respond to single MADs
//!
//! `umad` is a libibumad buffer of umad_size() + 256 bytes. Success leaves errno 0.

use std::ffi::{c_int, c_void};

use super::boundary::{hold, io_entry, payload, required};
use super::log::{Cause, say};
use super::types::{Port, RmppHeader, Rpc};
use crate::address::PortId;
use crate::error::Error;
use crate::umad::{BUFFER_SIZE, Buffer};
use crate::wire::Packet;

pub(super) fn warn_of_send(tag: &str) -> impl Fn(&Error) {
    move |error| {
        if let Error::Send(errno) = *error {
            say!(Warning, tag, "send failed; {}", Cause(errno));
        }
    }
}

/// Sends one MAD, once, without waiting.
///
/// `data` is NULL or holds `rpc->datasz` bytes, and `rmpp` may be NULL. A zero `rpc->trid` is drawn
/// and written back. The reply, or a timeout notice, comes through mad_receive_via(). Returns 0, or
/// -1 with EINVAL for a bad argument or with the kernel's errno.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_send_via(
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
    srcport: *mut Port,
) -> c_int {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (port, to) = (hold(srcport)?, required(dport)?);
        let (mut request, size) = Rpc::single_request(rpc, !data.is_null())?;
        let sent = port.send(
            &mut request,
            to,
            rmpp.map(|header| header.to_wire()).as_ref(),
            payload(data, size),
        );
        (*rpc).tid = request.tid;
        sent.inspect_err(warn_of_send("mad_send_via")).map(|()| 0)
    })
}

/// Waits for the next MAD that no other call is waiting for, and returns `umad`.
///
/// A null `umad` gets a new buffer, for mad_free(). A `timeout` of 0 takes the port's, and a
/// negative one never ends. A non-zero umad_status() marks a timeout notice. Messages longer than
/// one MAD are skipped. Returns NULL with ETIMEDOUT, EINTR for a signal, EIO for a removed device,
/// ENOMEM, or EINVAL for a null `srcport`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_receive_via(
    umad: *mut c_void,
    timeout: c_int,
    srcport: *mut Port,
) -> *mut c_void {
    // SAFETY: the pointer rules; a new buffer is large enough for either envelope.
    io_entry(|| unsafe {
        let (port, mut packet) = (hold(srcport)?, Packet::empty());
        port.receive(&mut packet, timeout).inspect_err(|error| {
            say!(Debug, "mad_receive_via", "recv failed: {}", Cause(error.errno()))
        })?;
        let umad = if umad.is_null() { mad_alloc() } else { umad };
        umad.as_ref().ok_or(Error::NoMemory)?;
        Buffer::at(umad).set_packet(&packet);
        Ok(umad)
    })
}

/// Turns the request in `umad` into its response, with status `rstatus`, and sends it.
///
/// Put the answer's data into the MAD first. A null `portid` sends it back the way the request
/// came. Returns 0, or -1 with EINVAL for a bad argument or with the kernel's errno.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_respond_via(
    umad: *mut c_void,
    portid: Option<&mut PortId>,
    rstatus: u32,
    srcport: *mut Port,
) -> c_int {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        required(umad.as_ref())?;
        let (port, mut buffer) = (hold(srcport)?, Buffer::at(umad));
        let mut packet = buffer.packet();
        let sent = port.respond(&mut packet, portid, rstatus as u16);
        buffer.set_packet(&packet);
        sent.inspect_err(|error| {
            say!(Debug, "mad_respond_via", "send failed; {}", Cause(error.errno()))
        })
        .map(|()| 0)
    })
}

/// Returns a zeroed libibumad buffer for one MAD, or NULL with ENOMEM.
#[unsafe(no_mangle)]
pub extern "C" fn mad_alloc() -> *mut c_void {
    // SAFETY: calloc has no preconditions. It is C memory because programs also use umad_free on it.
    unsafe { libc::calloc(1, BUFFER_SIZE) }
}

/// Frees a buffer from mad_alloc(), mad_receive_via() or umad_alloc(); NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_free(umad: *mut c_void) {
    // SAFETY: by the pointer rules this is C memory.
    unsafe { libc::free(umad) }
}
