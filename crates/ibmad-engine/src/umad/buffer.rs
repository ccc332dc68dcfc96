//! Reads and writes libibumad's buffers, which hold a header and then the MAD.
//!
//! libibumad's header has 56 bytes until a port has been opened, and usually 64 afterwards. Every
//! later open may change the size again. The short header lacks the P_Key index.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr;

use super::ffi;
use crate::wire::{MAD_SIZE, Mad, Packet, UmadHeader};

pub const FULL_HEADER: usize = size_of::<UmadHeader>();
const SHORT_HEADER: usize = 56;
/// A buffer of this size holds one MAD, whichever size the header has.
pub const BUFFER_SIZE: usize = FULL_HEADER + MAD_SIZE;

const _: () = assert!(FULL_HEADER == 64 && offset_of!(Packet, mad) == FULL_HEADER);

/// A libibumad buffer that belongs to the calling program. It may be unaligned.
pub struct Buffer {
    start: *mut u8,
    is_short: bool,
}

impl Buffer {
    /// # Safety
    /// While the result is used, `start` is valid for `umad_size()` bytes and one MAD.
    #[inline]
    pub unsafe fn at(start: *mut c_void) -> Self {
        Self { start: start.cast(), is_short: is_short() }
    }

    #[inline]
    pub fn mad(&self) -> *mut [u8; MAD_SIZE] {
        self.start.wrapping_add(if self.is_short { SHORT_HEADER } else { FULL_HEADER }).cast()
    }

    #[inline]
    pub fn header(&self) -> UmadHeader {
        // SAFETY: a MAD follows even a short header, so the buffer holds all the bytes that are
        // read. Any bytes are a valid `UmadHeader`.
        let mut header = unsafe { self.start.cast::<UmadHeader>().read_unaligned() };
        if self.is_short {
            (header.route.pkey_index, header.route.reserved) = Default::default();
        }
        header
    }

    #[inline]
    pub fn set_header(&mut self, header: &UmadHeader) {
        // SAFETY: the buffer holds a header, and each branch writes only as many bytes as that
        // header has.
        unsafe {
            if self.is_short {
                self.start.copy_from_nonoverlapping(ptr::from_ref(header).cast(), SHORT_HEADER);
            } else {
                self.start.cast::<UmadHeader>().write_unaligned(*header);
            }
        }
    }

    pub fn packet(&self) -> Packet {
        // SAFETY: the buffer holds one MAD.
        let mad = Mad(unsafe { self.mad().read() });
        Packet { header: self.header(), mad, ..Packet::empty() }
    }

    pub fn set_packet(&mut self, packet: &Packet) {
        self.set_header(&packet.header);
        // SAFETY: the buffer holds one MAD.
        unsafe { self.mad().write(packet.mad.0) };
    }
}

#[inline]
fn is_short() -> bool {
    ffi::umad_size() < FULL_HEADER
}

/// Runs `call` with a pointer to the packet, laid out as a libibumad buffer for one MAD.
///
/// A `Packet` already has that layout when the header is full. With the short header, `call` gets a
/// copy, and its changes are copied back.
#[inline]
pub fn lend<R>(packet: &mut Packet, call: impl FnOnce(*mut c_void) -> R) -> R {
    if is_short() { lend_copy(packet, call) } else { call(ptr::from_mut(packet).cast()) }
}

#[cold]
#[inline(never)]
fn lend_copy<R>(packet: &mut Packet, call: impl FnOnce(*mut c_void) -> R) -> R {
    let mut bytes = [0u64; BUFFER_SIZE / 8];
    let mut short = Buffer { start: bytes.as_mut_ptr().cast(), is_short: true };
    short.set_packet(packet);
    let result = call(short.start.cast());
    Packet { header: packet.header, mad: packet.mad, .. } = short.packet();
    result
}
