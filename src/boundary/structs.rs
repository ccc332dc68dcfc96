//! The structs of `mad.h` that the engine has no type for, and their conversion to the engine's
//! types.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::entry::required;
use super::handle::OwnedHandle;
use super::held::Port;
use super::memory::Region;
use ibmad_engine::error::{Error, Result};
use ibmad_engine::proto::class::{Operation, sa};
use ibmad_engine::wire::{BaseVersion, Class, MAD_SIZE, Request, rmpp};

/// A value of `enum MAD_FIELDS`.
pub type FieldId = c_uint;
/// A value of `enum MAD_DEST`.
pub type AddressKind = c_uint;

const VERSION_MASK: c_int = 0x0f00;
const VERSION_1: c_int = 0x0100;
/// The flag `MADX_OMNI_PATH`, which a program adds to a class to ask for Omni-Path's MADs.
pub const OMNI_PATH: c_int = 0x1000;

/// Returns the kind of MAD that a class and its flags ask for in the calls of `madx.h`.
pub fn base_version(class_and_flags: c_int) -> BaseVersion {
    if class_and_flags & OMNI_PATH != 0 { BaseVersion::OmniPath } else { BaseVersion::InfiniBand }
}

/// The layout of `ib_rpc_t`. The longer `ib_rpc_v1_t` and `ib_rpc_cc_t` begin with the same
/// members.
#[repr(C)]
pub struct Rpc {
    pub class: c_int,
    pub method: c_int,
    pub attribute: c_uint,
    pub modifier: c_uint,
    pub status: u32,
    pub data_offset: c_int,
    pub data_size: c_int,
    pub m_key: u64,
    pub tid: u64,
    pub mask: u64,
    pub record_size: c_uint,
    pub timeout_ms: c_int,
    pub oui: u32,
}

/// The offsets of `error` and `cckey`, the members that only the longer structs have.
const ERROR_OFFSET: usize = std::mem::offset_of!(Rpc, oui) + 4;
const CC_KEY_OFFSET: usize = (ERROR_OFFSET + 4).next_multiple_of(align_of::<Rpc>());

/// An `ib_rpc_t *` argument, which is null or valid. It points to an `ib_rpc_cc_t` in the
/// congestion control class, and to an `ib_rpc_v1_t` if `mgtclass` has IB_MAD_RPC_VERSION1. Members
/// that the class does not use may be uninitialised, as they are in mstflint, so the struct is
/// never read as a whole.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct RpcPtr(*mut Rpc);

/// A `const ib_rpc_t *` argument. It differs from [`RpcPtr`] only in the generated header.
pub type ConstRpcPtr = RpcPtr;

impl RpcPtr {
    /// Returns `mgtclass`, including the flags above the class's own 8 bits.
    pub fn class(self) -> Result<c_int> {
        // SAFETY: a pointer that is not null is valid, and every request sets `mgtclass`.
        required((!self.0.is_null()).then(|| unsafe { (*self.0).class }))
    }

    /// Returns the request that the struct describes, and the size of its data.
    ///
    /// If `has_data` is false the size is 0. Otherwise the data must end within the first `limit`
    /// bytes of the message.
    #[inline]
    pub fn request(self, has_data: bool, limit: usize) -> Result<(Request, usize)> {
        let (rpc, class_and_flags) = (self.0, self.class()?);
        let class = Class(class_and_flags as u8);
        let has_mask = base_version(class_and_flags).has_sa_header(class);
        // SAFETY: `class` has refused a null pointer. Each member is read by itself, and only if
        // this request uses it. In the congestion control class the struct is an `ib_rpc_cc_t`.
        unsafe {
            let (offset, size) =
                if has_data { ((*rpc).data_offset, (*rpc).data_size) } else { (0, 0) };
            let (data_offset, size) = match (usize::try_from(offset), usize::try_from(size)) {
                (Ok(offset), Ok(size)) if offset + size <= limit => (offset, size),
                _ => return Err(Error::Invalid),
            };
            let request = Request {
                base_version: BaseVersion::InfiniBand,
                class,
                method: (*rpc).method as u8,
                status: (*rpc).status as u16,
                tid: (*rpc).tid,
                attribute: (*rpc).attribute,
                modifier: (*rpc).modifier,
                key: match class {
                    Class::CONGESTION => rpc.byte_add(CC_KEY_OFFSET).cast::<u64>().read(),
                    _ => (*rpc).m_key,
                },
                mask: if has_mask { (*rpc).mask } else { 0 },
                oui: if class.is_vendor_range2() { (*rpc).oui } else { 0 },
                data_offset,
                timeout_ms: (*rpc).timeout_ms,
            };
            Ok((request, size))
        }
    }

    /// Returns a request that fits one MAD, and a region of `datasz` bytes for each of the caller's
    /// `buffers`.
    ///
    /// # Safety
    /// Each buffer is null or valid for `datasz` bytes, while its region is used.
    pub unsafe fn request_with<const N: usize>(
        self,
        buffers: [*mut c_void; N],
    ) -> Result<(Request, [Region; N])> {
        let (request, size) =
            self.request(buffers.iter().any(|start| !start.is_null()), MAD_SIZE)?;
        // SAFETY: `size` is `datasz`, for which each buffer is valid.
        Ok((request, buffers.map(|start| unsafe { Region::new(start, size) })))
    }

    /// Stores the transaction id in `trid`. Nothing is written if `trid` already has that value, so
    /// a struct in which the program chose the id may be a constant.
    #[inline]
    pub fn set_tid(self, tid: u64) {
        // SAFETY: a pointer that is not null is valid, and every class uses `trid`.
        if !self.0.is_null() && unsafe { (*self.0).tid } != tid {
            // SAFETY: the pointer is not null, so it is valid for an `ib_rpc_t`.
            unsafe { (*self.0).tid = tid };
        }
    }

    pub fn set_record_size(self, words: c_uint) {
        if !self.0.is_null() {
            // SAFETY: the pointer is not null, so it is valid for an `ib_rpc_t`.
            unsafe { (*self.0).record_size = words };
        }
    }

    /// Writes the result of an exchange into the struct: the transaction id, the reply's status
    /// and, in an `ib_rpc_v1_t`, whether the exchange timed out.
    pub fn conclude(self, request: &Request, outcome: Result<()>) {
        let Ok(class_and_flags) = self.class() else { return };
        self.set_tid(request.tid);
        // SAFETY: the pointer is not null, so it is valid for an `ib_rpc_t`.
        unsafe { (*self.0).status = status_of(&outcome).into() };
        if class_and_flags & VERSION_MASK == VERSION_1 {
            let error = if outcome.is_err_and(Error::is_timeout) { libc::ETIMEDOUT } else { 0 };
            // SAFETY: with this version in `mgtclass` the struct is an `ib_rpc_v1_t`.
            unsafe { self.0.byte_add(ERROR_OFFSET).cast::<c_int>().write(error) };
        }
    }
}

/// Returns the status of the reply that ended an exchange, or 0 if no reply did.
pub fn status_of<T>(outcome: &Result<T>) -> u16 {
    match *outcome {
        Err(Error::Status(status)) => status,
        Err(Error::RedirectLoop) => ibmad_engine::wire::status::REDIRECT,
        _ => 0,
    }
}

/// The layout of `ib_rmpp_hdr_t`.
#[repr(C)]
pub struct RmppHeader {
    pub kind: c_int,
    pub flags: c_int,
    pub status: c_int,
    pub segment: u32,
    pub length_or_window: u32,
}

impl RmppHeader {
    pub fn to_wire(&self) -> rmpp::Header {
        let header = rmpp::Header::new(
            self.kind as u8,
            self.flags as u8,
            self.segment,
            self.length_or_window,
        );
        rmpp::Header { status: self.status as u8, ..header }
    }

    pub fn from_wire(header: &rmpp::Header) -> Self {
        Self {
            kind: header.kind.into(),
            flags: header.flags.into(),
            status: header.status.into(),
            segment: header.segment,
            length_or_window: header.length_or_window,
        }
    }
}

/// The layout of `ib_sa_call_t`.
#[repr(C)]
pub struct SaCall {
    pub attribute: c_uint,
    pub modifier: c_uint,
    pub mask: u64,
    pub method: c_uint,
    pub tid: u64,
    pub record_size: c_uint,
    pub rmpp: RmppHeader,
}

impl SaCall {
    pub fn query(&self, timeout_ms: c_uint) -> sa::Query {
        let operation = Operation::new(self.method, self.attribute, self.modifier, timeout_ms);
        sa::Query { operation, mask: self.mask, tid: self.tid }
    }
}

/// The layout of `ib_vendor_call_t`.
#[repr(C)]
pub struct VendorCall {
    pub method: c_uint,
    pub class: c_uint,
    pub attribute: c_uint,
    pub modifier: c_uint,
    pub oui: u32,
    pub timeout_ms: c_uint,
    pub rmpp: RmppHeader,
}

/// The layout of `ib_bm_call_t`.
#[repr(C)]
pub struct BaseboardCall {
    pub method: c_uint,
    pub attribute: c_uint,
    pub modifier: c_uint,
    pub timeout_ms: c_uint,
    pub b_key: u64,
}

/// The layout of `ibmad_ports_item_t`.
#[repr(C)]
pub struct PairHalf {
    pub port: OwnedHandle<Port>,
    pub device: [c_char; 20],
}

/// The layout of `struct ibmad_ports_pair`.
#[repr(C)]
pub struct PortPair {
    pub smi: PairHalf,
    pub gsi: PairHalf,
}
