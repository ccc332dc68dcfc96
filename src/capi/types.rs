//! The C structs that the core does not use as they are.

use std::ffi::{c_char, c_int, c_uint};

use crate::error::{Error, Result};
use crate::umad::Umad;
use crate::wire::{Class, MAD_SIZE, Request, rmpp};

/// `struct ibmad_port`. The program's pointer is one count of an `Arc`.
pub type Port = crate::port::Port<Umad>;
/// `enum MAD_FIELDS`.
pub type FieldId = c_uint;
/// `enum MAD_DEST`.
pub type AddressKind = c_uint;
/// `ibmad_gid_t` as a parameter.
pub type GidArgument = *mut u8;

const VERSION_MASK: c_int = 0x0f00;
const VERSION_1: c_int = 0x0100;

/// `ib_rpc_t`, which is also the head of `ib_rpc_v1_t` and `ib_rpc_cc_t`.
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

/// Where the longer structs keep `error` and `cckey`.
const ERROR_OFFSET: usize = std::mem::offset_of!(Rpc, oui) + 4;
const CC_KEY_OFFSET: usize = (ERROR_OFFSET + 4).next_multiple_of(align_of::<Rpc>());

impl Rpc {
    /// # Safety
    /// The pointer rules, which for class 0x21 mean a whole `ib_rpc_cc_t`.
    #[inline]
    pub unsafe fn request(rpc: *const Self) -> Result<Request> {
        // SAFETY: the pointer rules.
        let head = unsafe { rpc.as_ref() }.ok_or(Error::Invalid)?;
        let class = Class(head.class as u8);
        let key = match class {
            // SAFETY: this class promises the longer struct.
            Class::CONGESTION => unsafe { rpc.byte_add(CC_KEY_OFFSET).cast::<u64>().read() },
            _ => head.m_key,
        };
        Ok(Request {
            class,
            method: head.method as u8,
            status: head.status as u16,
            tid: head.tid,
            attribute: head.attribute,
            modifier: head.modifier,
            key,
            mask: head.mask,
            oui: head.oui,
            data_offset: 0,
            timeout_ms: head.timeout_ms,
        })
    }

    /// The offset and size of the data, which must end by `limit`.
    #[inline]
    pub fn data_area(&self, limit: usize) -> Result<(usize, usize)> {
        match (usize::try_from(self.data_offset), usize::try_from(self.data_size)) {
            (Ok(offset), Ok(size)) if offset + size <= limit => Ok((offset, size)),
            _ => Err(Error::Invalid),
        }
    }

    /// The request, and the size of its data if it `has_data`, which must fit one MAD.
    ///
    /// # Safety
    /// As for [`Self::request`].
    #[inline]
    pub unsafe fn single_request(rpc: *const Self, has_data: bool) -> Result<(Request, usize)> {
        // SAFETY: the caller's promise; `request` fails for null.
        let (request, head) = unsafe { (Self::request(rpc)?, &*rpc) };
        let (data_offset, size) = if has_data { head.data_area(MAD_SIZE)? } else { (0, 0) };
        Ok((Request { data_offset, ..request }, size))
    }

    /// Writes back what an exchange has to tell.
    ///
    /// # Safety
    /// `rpc` is valid, and a whole `ib_rpc_v1_t` if its class says so.
    #[inline]
    pub unsafe fn conclude(rpc: *mut Self, request: &Request, outcome: Result<()>) {
        // SAFETY: the caller's promise.
        unsafe {
            (*rpc).tid = request.tid;
            (*rpc).status = status_of(outcome).into();
            if (*rpc).class & VERSION_MASK == VERSION_1 {
                let error = if outcome.is_err_and(Error::is_timeout) { libc::ETIMEDOUT } else { 0 };
                rpc.byte_add(ERROR_OFFSET).cast::<c_int>().write(error);
            }
        }
    }
}

/// The status of the reply that ended an exchange, or 0 if none did.
pub fn status_of<T>(outcome: Result<T>) -> u16 {
    match outcome {
        Err(Error::Status(status)) => status,
        Err(Error::RedirectLoop) => crate::wire::status::REDIRECT,
        _ => 0,
    }
}

/// `ib_rmpp_hdr_t`.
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

/// `ib_sa_call_t`.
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

/// `ib_vendor_call_t`.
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

/// `ib_bm_call_t`.
#[repr(C)]
pub struct BaseboardCall {
    pub method: c_uint,
    pub attribute: c_uint,
    pub modifier: c_uint,
    pub timeout_ms: c_uint,
    pub b_key: u64,
}

/// `ibmad_ports_item_t`.
#[repr(C)]
pub struct PairHalf {
    pub port: *mut Port,
    pub device: [c_char; 20],
}

/// `struct ibmad_ports_pair`.
#[repr(C)]
pub struct PortPair {
    pub smi: PairHalf,
    pub gsi: PairHalf,
}
