//! Send any request and wait for its reply
//!
//! A call makes every try, is not ended by signals, and leaves errno 0 when it succeeds. Failures
//! set errno: ETIMEDOUT after the last try; EIO for an error status or a removed device; ENOSPC for
//! a reply longer than one MAD; ELOOP after 8 redirects; EINVAL for a bad argument, a LID above
//! 0xffff, a hop count outside 0..63 or a class with no agent on the port.

use std::ffi::{c_int, c_void};

use super::boundary::{copy_out, hold, io_entry, payload, required};
use super::types::{Port, RmppHeader, Rpc, status_of};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::field::IB_SA_ATTROFFS_F;
use crate::wire::{Packet, Request};

/// Sends the request that `rpc` describes to `dport`, and returns `rcvdata`.
///
/// `payload` and `rcvdata` each hold `rpc->datasz` bytes, which lie at `rpc->dataoffs` in the MAD.
/// They may be one buffer, and either may be NULL; with a null `rcvdata` only errno tells success.
/// A redirect is followed and written to `dport`. A zero `rpc->trid` is drawn and written back, and
/// `rpc->rstatus` gets the reply's status. Returns NULL on failure: ETIMEDOUT, EIO, ENOSPC, ELOOP
/// or EINVAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_rpc(
    srcport: *const Port,
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    payload: *mut c_void,
    rcvdata: *mut c_void,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (port, to) = (hold(srcport)?, required(dport)?);
        let (mut request, size) =
            Rpc::single_request(rpc, !payload.is_null() || !rcvdata.is_null())?;
        let outcome = exchange(&port, &mut request, to, payload, rcvdata, size);
        Rpc::conclude(rpc, &request, outcome);
        outcome.map(|()| rcvdata)
    })
}

/// Like mad_rpc(), with one buffer and the RMPP header, and without following redirects.
///
/// `data` holds `rpc->datasz` bytes, for the request and then the reply. A non-null `rmpp` is sent
/// and replaced by the reply's header. `rpc->recsz` gets the SA attribute offset. The reply must
/// fit one MAD. Returns `data`, or NULL with ETIMEDOUT, EIO, ENOSPC, EINVAL, or EPROTO for an
/// unknown RMPP version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_rpc_rmpp(
    srcport: *const Port,
    rpc: *mut Rpc,
    dport: Option<&mut PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
) -> *mut c_void {
    // SAFETY: the pointer rules.
    io_entry(|| unsafe {
        let (port, to) = (hold(srcport)?, required(dport)?);
        let (mut request, size) = Rpc::single_request(rpc, !data.is_null())?;
        let (mut header, mut reply) = (rmpp.as_deref().map(RmppHeader::to_wire), Packet::empty());
        let outcome =
            port.rmpp_rpc(&mut request, to, header.as_mut(), payload(data, size), &mut reply);
        Rpc::conclude(rpc, &request, outcome);
        match (rmpp, header, outcome) {
            (Some(rmpp), Some(header), Ok(())) => *rmpp = RmppHeader::from_wire(&header),
            (Some(rmpp), Some(header), Err(Error::Protocol)) => rmpp.flags = header.flags.into(),
            _ => {}
        }
        outcome?;
        copy_out(data, &reply.mad[request.data_offset..][..size]);
        (*rpc).record_size = IB_SA_ATTROFFS_F.get(&reply.mad);
        Ok(data)
    })
}

/// Asks with `size` bytes from `question`, and copies as many of the reply to `answer`.
///
/// # Safety
/// Each pointer is null or valid for `size` bytes, which fit behind the request's data offset.
#[inline]
pub(super) unsafe fn exchange(
    port: &Port,
    request: &mut Request,
    to: &mut PortId,
    question: *const c_void,
    answer: *mut c_void,
    size: usize,
) -> Result<()> {
    let mut reply = Packet::empty();
    // SAFETY: the caller's promise; the question's slice has ended before the answer is written.
    unsafe {
        port.rpc(request, to, payload(question, size), &mut reply)?;
        copy_out(answer, &reply.mad[request.data_offset..][..size]);
    }
    Ok(())
}

/// Runs `call` and gives its status to a caller that asked for it.
#[inline]
pub(super) fn with_status(
    rstatus: Option<&mut c_int>,
    call: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let outcome = call();
    if let Some(rstatus) = rstatus {
        *rstatus = status_of(outcome).into();
    }
    outcome
}
