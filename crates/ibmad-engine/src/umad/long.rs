//! Sends and reads messages that do not fit a packet's own buffer: Omni-Path's large MADs, and the
//! messages that the kernel has put together from segments.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::{Buffer, FULL_HEADER};
use super::{CLOSED, Umad, checked, ffi, nothing_or_error, register};
use crate::error::{Errno, Error, Result};
use crate::memory::try_filled;
use crate::wire::{BaseVersion, MAD_SIZE, Packet, Registration};

/// A port that is opened again keeps its descriptor's number if at most this many lower numbers are
/// free.
const MOST_GAPS: usize = 8;

impl Umad {
    #[cold]
    pub(super) fn send_long(&self, packet: &Packet) -> Result<()> {
        let mut bytes = try_filled(0u8, FULL_HEADER + packet.len)?;
        let start = bytes.as_mut_ptr();
        // SAFETY: `bytes` has room for a header and the whole message, which is longer than a MAD.
        unsafe {
            let mut buffer = Buffer::at(start.cast());
            buffer.set_header(&packet.header);
            buffer.mad().cast::<u8>().copy_from(packet.bytes()?.as_ptr(), packet.len);
            self.write(packet.header.agent, packet.header.timeout_ms, start.cast(), packet.len)
        }
    }

    /// Reads the message for whose very first MAD a buffer of 256 bytes was too small, which the
    /// kernel says with EINVAL (`copy_recv_mad` in Linux's `user_mad.c`).
    #[cold]
    pub(super) fn receive_large_mad(&self, packet: &mut Packet) -> Result<bool> {
        let len = BaseVersion::OmniPath.max_mad_size();
        self.receive_into(try_filled(0, FULL_HEADER + len)?, packet)
    }

    /// Reads the message whose start and length are in `packet`. Until it has been read, the device
    /// gives no other message.
    #[cold]
    pub(super) fn receive_long(&self, packet: &mut Packet) -> Result<bool> {
        match try_filled(0, FULL_HEADER + packet.len.max(MAD_SIZE)) {
            // If the program has read the message itself, a still longer one may be next.
            Ok(bytes) => Ok(self.receive_into(bytes, packet)? && packet.bytes().is_ok()),
            // The message's request fails with ENOMEM, and the port goes on.
            Err(_) => self.discard_unread().map(|()| true),
        }
    }

    /// Reads into a buffer that holds a header and at least one MAD. Of a message that does not
    /// fit, `packet` gets only the start and the length.
    fn receive_into(&self, mut bytes: Vec<u8>, packet: &mut Packet) -> Result<bool> {
        assert!(bytes.len() >= FULL_HEADER + MAD_SIZE);
        let (start, mut length) = (bytes.as_mut_ptr(), (bytes.len() - FULL_HEADER) as c_int);
        // SAFETY: `bytes` has room for a header and `length` bytes, and at least for one MAD.
        let (received, buffer) = unsafe {
            (
                checked(|| ffi::umad_recv(self.descriptor(), start.cast(), &mut length, 0)),
                Buffer::at(start.cast()),
            )
        };
        *packet = Packet { len: length as usize, ..buffer.packet() };
        match received {
            Ok(_) => {
                if packet.is_long() {
                    bytes.drain(..buffer.mad().addr() - start.addr());
                    bytes.truncate(packet.len);
                    packet.long = bytes;
                }
                self.record_arrival(packet);
                Ok(true)
            }
            Err(Errno::ENOSPC) => Ok(true),
            Err(errno) => nothing_or_error(errno),
        }
    }

    /// Discards a message for which there is no memory. The kernel lets go of a message only when
    /// all of it has been read (`ib_umad_read`), or when the descriptor is closed. So the port is
    /// opened again, with the same numbers for its descriptor and its agents if they can be had.
    /// Replies that were waiting are lost, and their requests go on with their next tries.
    fn discard_unread(&self) -> Result<()> {
        let agents = self.agents.lock();
        // The new descriptor is opened first, so that the old one is kept if there is no other.
        let mut opened = [CLOSED; MOST_GAPS + 1];
        opened[0] = self.open_again().ok_or(Error::NoMemory)?;
        let old = self.descriptor.swap(CLOSED, Relaxed);
        ffi::umad_close_port(old);
        let mut last = 0;
        while opened[last] != old && last < MOST_GAPS {
            let Some(descriptor) = self.open_again() else { break };
            last += 1;
            opened[last] = descriptor;
        }
        opened[..last].iter().for_each(|&spare| _ = ffi::umad_close_port(spare));

        // The kernel gives each agent the lowest free number (`ib_umad_reg_agent`). So a filler is
        // registered in each gap between the old numbers, and is removed afterwards.
        let filler = agents.iter().flatten().next().map(|any| Registration::client(any.class, 0));
        for registration in agents.iter().filter_map(|agent| agent.or(filler)) {
            let _ = register(opened[last], &registration);
        }
        for (number, _) in agents.iter().enumerate().filter(|(_, agent)| agent.is_none()) {
            ffi::umad_unregister(opened[last], number as c_int);
        }
        self.descriptor.store(opened[last], Relaxed);
        Ok(())
    }

    fn open_again(&self) -> Option<c_int> {
        let (device, number) = self.own_name();
        // SAFETY: the name is null or a C string.
        checked(|| unsafe { ffi::umad_open_port(device, number) }).ok()
    }
}
