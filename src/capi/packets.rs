//! Build packets for sending through libibumad
//!
//! These calls write only the bytes for which they have a value, so start with a zeroed buffer.
//! For class IB_CC_CLASS, `rpc` must point to an ib_rpc_cc_t.

use std::ffi::{c_int, c_void};

use super::boundary::{entry, required};
use super::log::say;
use super::report;
use super::types::{RmppHeader, Rpc};
use crate::address::{DrPath, PortId};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::umad::Buffer;
use crate::wire::{Class, MAD_SIZE, Request, tid};

/// Returns a new transaction id, which is never 0. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn mad_trid() -> u64 {
    tid::for_program()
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
    rpc: *mut Rpc,
    drpath: Option<&mut DrPath>,
    data: *mut c_void,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    entry(|| unsafe {
        required(buf.as_ref())?;
        encode(buf.cast(), rpc, Rpc::request(rpc)?, drpath.as_deref(), data)?;
        Ok(buf.byte_add(MAD_SIZE))
    })
}

/// Writes the address `dport` and the MAD that `rpc` describes to the libibumad buffer `umad`.
///
/// `umad` holds umad_size() bytes and then what mad_encode() needs. Outside subnet management, a
/// non-null `rmpp` gives the RMPP header. Returns 256, or -1 with EINVAL for a null `umad` or
/// `dport`, a LID above 0xffff, or whatever mad_encode() refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_build_pkt(
    umad: *mut c_void,
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the pointer rules.
    entry(|| unsafe {
        required(umad.as_ref())?;
        let (mut buffer, request, to) = (Buffer::at(umad), Rpc::request(rpc)?, required(dport)?);
        buffer.change_route(|route| route.aim(request.class, to))?;
        encode(buffer.mad(), rpc, request, Some(&to.path), data)?;
        if let Some(header) = rmpp.filter(|_| !request.class.is_smp()) {
            header.to_wire().emit(&mut *buffer.mad());
        }
        Ok(MAD_SIZE as c_int)
    })
}

/// # Safety
/// `mad` and `rpc` are valid, and `mad` reaches to the end of the data. `data` may lie within it.
#[inline(always)]
unsafe fn encode(
    mad: *mut [u8; MAD_SIZE],
    rpc: *mut Rpc,
    mut request: Request,
    path: Option<&DrPath>,
    data: *const c_void,
) -> Result<()> {
    // SAFETY: the caller's promise; no reference into the MAD lives while the data is copied.
    unsafe {
        let area = if data.is_null() { None } else { Some((*rpc).data_area(c_int::MAX as usize)?) };
        if request.class == Class::DIRECTED_SMP && path.is_none_or(|path| path.hops().is_err()) {
            return Err(refuse_path(path));
        }
        request.tid = tid::chosen_by_program(request.tid);
        if (*rpc).tid == 0 {
            (*rpc).tid = request.tid;
        }
        request.emit_headers(&mut *mad, path.unwrap_or(&DrPath::LOCAL))?;
        if let Some((offset, size)) = area {
            mad.cast::<u8>().add(offset).copy_from(data.cast(), size);
        }
        request.emit_oui(&mut *mad);
    }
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
