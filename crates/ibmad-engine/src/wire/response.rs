//! Turning a received request into its response, in place.

use super::request::emit_path;
use super::{BaseVersion, Class, Mad, method};
use crate::address::{DEFAULT_QKEY, DrPath, PortId};
use crate::error::Result;
use crate::field::*;

/// Gives the address of a response its class's QP, and QP 1 its Q_Key, where they are missing.
pub fn fill_in_qp(to: &mut PortId, class: Class) {
    to.qp = if class.is_smp() { 0 } else { to.qp.max(1) };
    if to.qp == 1 && to.qkey == 0 {
        to.qkey = DEFAULT_QKEY;
    }
}

/// Replaces the route that a directed SMP recorded on its way here.
pub fn set_return_path(mad: &mut Mad, path: &DrPath) -> Result<()> {
    emit_path(&mut mad.0, path, &IB_DRSMP_RPATH_F)
}

/// Turns a request into its response. It keeps the TID, the attribute, the data and a directed
/// route's paths, and clears the key.
pub fn from_request(mad: &mut Mad, version: BaseVersion, status: u16) {
    let class = mad.class();
    mad.set_method(method::answering(mad.method()));
    IB_MAD_BASEVER_F.set(mad, version as u32);
    IB_MAD_CLASSVER_F.set(mad, version.class_version(class).into());
    IB_MAD_STATUS_F.set(mad, status.into());
    if class == Class::DIRECTED_SMP {
        let hops = IB_DRSMP_HOPCNT_F.get(mad);
        IB_DRSMP_DIRECTION_F.set(mad, 1);
        IB_DRSMP_HOPPTR_F.set(mad, hops + 1);
    }
    // In a class whose data follows the common header, the key's bytes are data and must stay.
    if version.data_offset(class) > super::COMMON_HEADER {
        IB_MAD_MKEY_F.set64(mad, 0);
    }
}
