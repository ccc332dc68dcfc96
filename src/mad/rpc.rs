//! Send any request and wait for its reply
//!
//! A request that bounces, which means that it comes back undelivered before its timeout, is sent
//! again. What follows silence depends on whether the program or LIBIBMAD_RETRIES has set the
//! number of tries. If neither has, only a read is repeated, never a write or a ping, and the
//! repeats add at most a tenth of the timeout. If the number has been set, each try gets the whole
//! timeout, except to a peer that has just been silent through all its tries.
//!
//! A signal ends a call, with EINTR, only if its timeout is negative. Success leaves errno 0. Other
//! failures set errno to ETIMEDOUT after the last try; EIO for an error status or a removed device;
//! ENOSPC for a reply longer than one MAD; ELOOP after 8 redirects; EINVAL for a bad argument, a
//! LID above 0xffff, a hop count outside 0..63 or a class with no agent on the port.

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
/// They may be one buffer, and either may be NULL; with a null `rcvdata`, only errno shows whether
/// the call succeeded. A redirect is followed, and the new address is written to `dport`. If
/// `rpc->trid` is 0, the library chooses a transaction id and writes it there. `rpc->rstatus` gets
/// the reply's status. Returns NULL on failure, with ETIMEDOUT, EIO, ENOSPC, ELOOP or EINVAL.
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

/// Works like mad_rpc(), but has one buffer, takes an RMPP header and follows no redirect.
///
/// `data` holds `rpc->datasz` bytes, for the request and then the reply. A non-null `rmpp` is sent
/// and replaced by the reply's header. `rpc->recsz` gets the SA's AttributeOffset, which is the
/// record size in 8-byte words. The reply must fit one MAD. Returns `data`, or NULL with ETIMEDOUT,
/// EIO, ENOSPC, EINVAL, or EPROTO for an unknown RMPP version.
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

/// Runs `call`, and writes the status of its reply to `rstatus` unless that is null.
pub(super) fn with_status<T>(rstatus: Ptr<c_int>, call: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = call();
    rstatus.write(status_of(&outcome).into());
    outcome
}
