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

/// The layout of `ib_rpc_t`. The longer `ib_rpc_v1_t` and `ib_rpc_cc_t` begin with the same
/// members.
#[repr(C)]
#[derive(Clone, Copy)]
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
/// that the class does not use may be uninitialised.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct RpcPtr(*mut Rpc);

/// A `const ib_rpc_t *` argument. It differs from [`RpcPtr`] only in the generated header.
pub type ConstRpcPtr = RpcPtr;

impl RpcPtr {
    #[inline]
    fn head(self) -> Result<Rpc> {
        // SAFETY: a pointer that is not null is valid for an `ib_rpc_t`.
        required((!self.0.is_null()).then(|| unsafe { self.0.read() }))
    }

    /// Returns `mgtclass`, including the flags above the class's own 8 bits.
    pub fn class(self) -> Result<c_int> {
        self.head().map(|head| head.class)
    }

    /// Returns the request that the struct describes, and the size of its data.
    ///
    /// If `has_data` is false the size is 0. Otherwise the data must end within the first `limit`
    /// bytes of the message.
    #[inline]
    pub fn request(self, has_data: bool, limit: usize) -> Result<(Request, usize)> {
        let head = self.head()?;
        let (data_offset, size) =
            match (usize::try_from(head.data_offset), usize::try_from(head.data_size)) {
                _ if !has_data => (0, 0),
                (Ok(offset), Ok(size)) if offset + size <= limit => (offset, size),
                _ => return Err(Error::Invalid),
            };
        let class = Class(head.class as u8);
        let key = match class {
            // SAFETY: in this class the struct is an `ib_rpc_cc_t`.
            Class::CONGESTION => unsafe { self.0.byte_add(CC_KEY_OFFSET).cast::<u64>().read() },
            _ => head.m_key,
        };
        let request = Request {
            base_version: BaseVersion::InfiniBand,
            class,
            method: head.method as u8,
            status: head.status as u16,
            tid: head.tid,
            attribute: head.attribute,
            modifier: head.modifier,
            key,
            mask: head.mask,
            oui: head.oui,
            data_offset,
            timeout_ms: head.timeout_ms,
        };
        Ok((request, size))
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
        if self.head().is_ok_and(|head| head.tid != tid) {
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
        let Ok(head) = self.head() else { return };
        self.set_tid(request.tid);
        // SAFETY: the pointer is not null, so it is valid for an `ib_rpc_t`.
        unsafe { (*self.0).status = status_of(&outcome).into() };
        if head.class & VERSION_MASK == VERSION_1 {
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
