//! Send any request and wait for its reply
//!
//! A call makes every try, is not ended by signals, and leaves errno 0 when it succeeds. Failures
//! set errno: ETIMEDOUT after the last try; EIO for an error status or a removed device; ENOSPC for
//! a reply longer than one MAD; ELOOP after 8 redirects; EINVAL for a bad argument, a LID above
//! 0xffff, a hop count outside 0..63 or a class with no agent on the port.

use std::ffi::{c_int, c_void};

use crate::boundary::{
    ConstHandle, In, Port, Ptr, RmppHeader, RpcPtr, io_entry, required, status_of,
};
use ibmad_engine::address::PortId;
use ibmad_engine::error::{Error, Result};
use ibmad_engine::proto::class::sa;
use ibmad_engine::wire::Packet;

/// Sends the request that `rpc` describes to `dport`, and returns `rcvdata`.
///
/// `payload` and `rcvdata` each hold `rpc->datasz` bytes, which lie at `rpc->dataoffs` in the MAD.
/// They may be one buffer, and either may be NULL; with a null `rcvdata` only errno tells success.
/// A redirect is followed and written to `dport`. A zero `rpc->trid` is drawn and written back, and
/// `rpc->rstatus` gets the reply's status. Returns NULL on failure: ETIMEDOUT, EIO, ENOSPC, ELOOP
/// or EINVAL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_rpc(
    srcport: ConstHandle<Port>,
    rpc: RpcPtr,
    dport: Ptr<PortId>,
    payload: *mut c_void,
    rcvdata: *mut c_void,
) -> *mut c_void {
    io_entry(|| {
        let (port, to, mut reply) = (srcport.hold()?, dport.required()?, Packet::empty());
        // SAFETY: each buffer is null or holds `rpc->datasz` bytes.
        let (mut request, [payload, result]) = unsafe { rpc.request_with([payload, rcvdata]) }?;
        let outcome = to.follow(|to| port.rpc(&mut request, to, &payload.read(), &mut reply));
        rpc.conclude(&request, outcome);
        outcome?;
        result.write(&reply.mad[request.data_offset..]);
        Ok(rcvdata)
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
    srcport: ConstHandle<Port>,
    rpc: RpcPtr,
    dport: In<PortId>,
    rmpp: Option<&mut RmppHeader>,
    data: *mut c_void,
) -> *mut c_void {
    io_entry(|| {
        let (port, to, mut reply) = (srcport.hold()?, required(dport)?, Packet::empty());
        // SAFETY: `data` is null or holds `rpc->datasz` bytes.
        let (mut request, [buffer]) = unsafe { rpc.request_with([data]) }?;
        let mut header = rmpp.as_deref().map(RmppHeader::to_wire);
        let outcome = port.rmpp_rpc(&mut request, to, header.as_mut(), &buffer.read(), &mut reply);
        rpc.conclude(&request, outcome);
        match (rmpp, header, outcome) {
            (Some(rmpp), Some(header), Ok(())) => *rmpp = RmppHeader::from_wire(&header),
            (Some(rmpp), Some(header), Err(Error::Protocol)) => rmpp.flags = header.flags.into(),
            _ => {}
        }
        outcome?;
        buffer.write(&reply.mad[request.data_offset..]);
        rpc.set_record_size(sa::record_size(&reply.mad));
        Ok(data)
    })
}

/// Runs `call` and gives its status to a caller that asked for it.
pub(super) fn with_status<T>(rstatus: Ptr<c_int>, call: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = call();
    rstatus.write(status_of(&outcome).into());
    outcome
}
