//! Build packets for sending through libibumad
//!
//! These calls write only the bytes for which they have a value, so start with a zeroed buffer.
//! For class IB_CC_CLASS, `rpc` must point to an ib_rpc_cc_t.

use std::ffi::{c_int, c_void};

use crate::boundary::{In, MadBuffer, RmppHeader, RpcPtr, UmadPtr, entry, required};
use crate::log::say;
use crate::{report, tids};
use ibmad_engine::address::{DrPath, PortId};
use ibmad_engine::error::{Error, Result};
use ibmad_engine::event::Event;
use ibmad_engine::proto::class::headers::Headers;
use ibmad_engine::wire::{MAD_SIZE, Request};

/// Returns a new transaction id, which is never 0. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn mad_trid() -> u64 {
    tids::draw()
}

/// Writes the MAD that `rpc` describes to `buf`, and returns `buf` + 256.
///
/// Unless `data` is NULL, `rpc->datasz` bytes of it go to `rpc->dataoffs`. `buf` holds 256 bytes,
/// or up to the end of that data if it lies further. A zero `rpc->trid` is drawn and written back.
/// Returns NULL with EINVAL for a null `buf` or `rpc`, a negative offset or size, or a
/// directed-route SMP whose `drpath` is null or has a hop count outside 0..63.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_encode(
    buf: *mut c_void,
    rpc: RpcPtr,
    drpath: In<DrPath>,
    data: *mut c_void,
) -> *mut c_void {
    entry(|| {
        let mad = required((!buf.is_null()).then_some(buf))?;
        let (request, size) = rpc.request(!data.is_null(), c_int::MAX as usize)?;
        let headers =
            Headers::new(with_tid(request), drpath, None).map_err(|_| refuse_path(drpath))?;
        // SAFETY: `buf` holds one MAD and reaches to the end of the data, of which `data` has all.
        unsafe { encode(mad.cast(), rpc, &headers, data.cast(), size) }?;
        Ok(mad.wrapping_byte_add(MAD_SIZE))
    })
}

/// Writes the address `dport` and the MAD that `rpc` describes to the libibumad buffer `umad`.
///
/// `umad` holds umad_size() bytes and then what mad_encode() needs. Outside subnet management, a
/// non-null `rmpp` gives the RMPP header. Returns 256, or -1 with EINVAL for a null `umad` or
/// `dport`, a LID above 0xffff, or whatever mad_encode() refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_build_pkt(
    umad: UmadPtr,
    rpc: RpcPtr,
    dport: In<PortId>,
    rmpp: In<RmppHeader>,
    data: *mut c_void,
) -> c_int {
    entry(|| {
        let (mut buffer, to) = (umad.buffer()?, required(dport)?);
        let (request, size) = rpc.request(!data.is_null(), c_int::MAX as usize)?;
        let mut header = buffer.header();
        header.route.aim(request.class, to)?;
        buffer.set_header(&header);
        let headers =
            Headers::new(with_tid(request), Some(&to.path), rmpp.map(RmppHeader::to_wire))
                .map_err(|_| refuse_path(Some(&to.path)))?;
        // SAFETY: `umad` holds one MAD and reaches to the end of the data, of which `data` has all.
        unsafe { encode(buffer.mad().cast(), rpc, &headers, data.cast(), size) }?;
        Ok(MAD_SIZE as c_int)
    })
}

/// Gives a request whose reply the program reads itself a TID, if it has none.
#[inline]
fn with_tid(request: Request) -> Request {
    Request { tid: tids::chosen_or_drawn(request.tid), ..request }
}

/// # Safety
/// `mad` is valid for one MAD, and for `size` bytes at the data offset. `data`, which may lie
/// within it, is readable for `size` bytes.
#[inline]
unsafe fn encode(
    mad: *mut u8,
    rpc: RpcPtr,
    headers: &Headers,
    data: *const u8,
    size: usize,
) -> Result<()> {
    rpc.set_tid(headers.request.tid);
    // SAFETY: `mad` is writable for one MAD.
    let mut sink = unsafe { MadBuffer::new(mad) };
    headers.emit_before_data(&mut sink)?;
    if size != 0 {
        // SAFETY: `mad` is valid for `size` bytes at this offset, and `data` holds as many.
        unsafe { mad.add(headers.request.data_offset).copy_from(data, size) };
    }
    headers.emit_after_data(&mut sink);
    Ok(())
}

#[cold]
fn refuse_path(path: Option<&DrPath>) -> Error {
    match path {
        Some(path) => report::event(&Event::BadHopCount(path.hop_count)),
        None => say!(Warning, "mad_encode", "encoding dr mad without drpath (null)"),
    }
    Error::Invalid
}
