//! libibumad's buffers: an envelope, then the MAD.
//!
//! The envelope is 56 bytes until a port has been opened and usually 64 afterwards, and any open
//! may change that again. The short form lacks the P_Key index.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr;

use super::ffi;
use crate::wire::{Envelope, MAD_SIZE, Mad, Packet};

pub const FULL_ENVELOPE: usize = size_of::<Envelope>();
const SHORT_ENVELOPE: usize = 56;
/// Enough for one MAD, whatever the envelope's size.
pub const BUFFER_SIZE: usize = FULL_ENVELOPE + MAD_SIZE;

const _: () = assert!(FULL_ENVELOPE == 64 && offset_of!(Packet, mad) == FULL_ENVELOPE);

/// A buffer of the program's, which may be unaligned.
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
        self.start.wrapping_add(if self.is_short { SHORT_ENVELOPE } else { FULL_ENVELOPE }).cast()
    }

    #[inline]
    pub fn envelope(&self) -> Envelope {
        // SAFETY: even a short envelope has a MAD behind it, and any bytes are a valid envelope.
        let mut envelope = unsafe { self.start.cast::<Envelope>().read_unaligned() };
        if self.is_short {
            (envelope.route.pkey_index, envelope.route.reserved) = Default::default();
        }
        envelope
    }

    #[inline]
    pub fn set_envelope(&mut self, envelope: &Envelope) {
        // SAFETY: each branch writes just the envelope's own size.
        unsafe {
            if self.is_short {
                self.start.copy_from_nonoverlapping(ptr::from_ref(envelope).cast(), SHORT_ENVELOPE);
            } else {
                self.start.cast::<Envelope>().write_unaligned(*envelope);
            }
        }
    }

    pub fn packet(&self) -> Packet {
        // SAFETY: the buffer holds one MAD.
        let mad = Mad(unsafe { self.mad().read() });
        Packet { envelope: self.envelope(), mad, ..Packet::empty() }
    }

    pub fn set_packet(&mut self, packet: &Packet) {
        self.set_envelope(&packet.envelope);
        // SAFETY: the buffer holds one MAD.
        unsafe { self.mad().write(packet.mad.0) };
    }
}

#[inline]
fn is_short() -> bool {
    ffi::umad_size() < FULL_ENVELOPE
}

/// Lends `call` the packet as a libibumad buffer for one MAD.
#[inline]
pub fn lend<R>(packet: &mut Packet, call: impl FnOnce(*mut c_void) -> R) -> R {
    if !is_short() {
        return call(ptr::from_mut(packet).cast());
    }
    let mut bytes = [0u64; BUFFER_SIZE / 8];
    let mut short = Buffer { start: bytes.as_mut_ptr().cast(), is_short: true };
    short.set_packet(packet);
    let result = call(short.start.cast());
    Packet { envelope: packet.envelope, mad: packet.mad, .. } = short.packet();
    result
}
