//! Subnet administration: queries that one MAD answers
//!
//! Each buffer holds 200 bytes, and a reply that is longer than one MAD fails with ENOSPC. The
//! subnet administrator's address needs a LID. These calls set its `qp` to 1, and its `qkey` to the
//! default Q_Key if that is 0.

use std::ffi::{c_int, c_uint};

use crate::boundary::{Bytes, ConstHandle, GidArgument, Port, Ptr, SaCall, io_entry, required};
use ibmad_engine::address::PortId;
use ibmad_engine::proto::class::sa;

pub const RECORD_SIZE: usize = sa::DATA_SIZE;

/// Sends the query `sa` with the 200 bytes at `rcvbuf`, and replaces them with the reply's.
///
/// `sa->recsz` gets the record size in 8-byte words. Returns `rcvbuf`, or NULL with errno as
/// mad_rpc_rmpp().
#[unsafe(no_mangle)]
pub extern "C" fn sa_rpc_call(
    srcport: ConstHandle<Port>,
    rcvbuf: Bytes<RECORD_SIZE>,
    portid: Option<&mut PortId>,
    sa: Option<&mut SaCall>,
    timeout: c_uint,
) -> *mut u8 {
    io_entry(|| {
        let (port, to, call) = (srcport.hold()?, required(portid)?, required(sa)?);
        let record_size = rcvbuf.region().edit(|data| port.query_sa(to, call.query(timeout), data));
        if to.has_lid() {
            call.record_size = record_size.unwrap_or(0);
        }
        record_size.map(|_| rcvbuf.region().start())
    })
}

/// Gets the PathRecord from `srcgid` to `destgid` into the 200 bytes at `buf`.
///
/// Returns the destination's LID. On failure it warns and returns -1, with errno as mad_rpc_rmpp().
#[unsafe(no_mangle)]
pub extern "C" fn ib_path_query_via(
    srcport: ConstHandle<Port>,
    srcgid: GidArgument,
    destgid: GidArgument,
    sm_id: Ptr<PortId>,
    buf: Bytes<RECORD_SIZE>,
) -> c_int {
    io_entry(|| {
        let (source, destination) = (required(srcgid.read())?, required(destgid.read())?);
        let (port, buffer) = (srcport.hold()?, buf.region().required()?);
        let query =
            |sm: &mut _| buffer.edit(|data| port.query_path(sm, &source, &destination, 0, data));
        Ok(sm_id.edit(query)?.lid.into())
    })
}

/// Gets the NodeRecord of the port with GUID `guid` into the 200 bytes at `buf`.
///
/// Returns 0. On failure it warns and returns -1, with errno as mad_rpc_rmpp().
#[unsafe(no_mangle)]
pub extern "C" fn ib_node_query_via(
    srcport: ConstHandle<Port>,
    guid: u64,
    sm_id: Option<&mut PortId>,
    buf: Bytes<RECORD_SIZE>,
) -> c_int {
    io_entry(|| {
        let (port, sm) = (srcport.hold()?, required(sm_id)?);
        buf.region().required()?.edit(|data| port.query_node(sm, guid, data)).map(|()| 0)
    })
}
