//! Decides when `mad_receive_via` returns and with what, and what `mad_respond_via` sends.

use crate::address::PortId;
use crate::error::{Error, Result};
use crate::field::{IB_MAD_STATUS_F, IB_SA_COMPMASK_F};
use crate::time::{self, MILLISECOND, Micros, Time};
use crate::wire::{BaseVersion, COMMON_HEADER, Class, Mad, Packet, UmadHeader, method, response};

/// A wait that ends this long after its deadline has been stopped, as by SIGSTOP.
const LATE: Micros = 20 * MILLISECOND;
/// After a packet has been discarded, an event loop is kept waiting this long at most for a reply
/// that is on its way.
const PROMPT: Micros = 20 * MILLISECOND;
/// The notices of one call's tries come within this time of each other, and count as one.
const SAME_CALL: Micros = 5 * MILLISECOND;

/// What else is going on at a port when a receive reads a packet that is for nobody.
pub struct Situation {
    /// The program may be waiting for a reply to `mad_send_via` until this time.
    pub awaited_until: Time,
    /// Another thread has a call under way, which could as well have read the packet.
    pub is_shared: bool,
    /// This thread made the last blocking call that ended with a try unanswered, so a late notice
    /// or reply may be its own.
    pub expects_leftovers: bool,
}

/// The wait of one `mad_receive_via`.
///
/// The C library returns whatever it reads, so a program may count on a return when the descriptor
/// is readable, or when a request has just timed out. Where the engine discards such a packet and
/// has no other, the program gets a timeout notice in its place. Every program must cope with
/// timeout notices anyway.
pub struct Reception {
    timeout_ms: i32,
    deadline: Time,
    /// This is false until the device has been found empty.
    has_waited: bool,
    /// This is the time at which the wait was found to have been stopped. Its packet may have come
    /// meanwhile, so the wait times out only when every packet that came before this has been read.
    late_since: Option<Time>,
    notice: Option<Packet>,
}

impl Reception {
    pub fn new(now: Time, timeout_ms: i32) -> Self {
        let deadline = now + time::from_timeout(timeout_ms);
        Self { timeout_ms, deadline, has_waited: false, late_since: None, notice: None }
    }

    /// Returns the timer and the deadline for the next read.
    pub fn next_read(&mut self, now: Time) -> (Time, Time) {
        if now > self.deadline + LATE {
            return (*self.late_since.get_or_insert(now), Time::NEVER);
        }
        (Time::NEVER, if self.has_waited { self.deadline } else { Time::AT_ONCE })
    }

    /// Handles a packet that is for nobody. The wait may then end early, with a timeout notice in
    /// the packet's place.
    pub fn handle_discarded(&mut self, now: Time, packet: &Packet, situation: Situation) {
        let Situation { awaited_until, is_shared, expects_leftovers } = situation;
        let ends_wait =
            packet.is_timeout_notice() || (packet.mad.is_response() && self.timeout_ms < 0);
        let end = if !self.has_waited && !is_shared {
            awaited_until.clamp(now, now + PROMPT)
        } else if expects_leftovers && ends_wait {
            awaited_until.max(now + SAME_CALL)
        } else {
            return;
        };
        self.deadline = self.deadline.min(end);
        self.notice.get_or_insert_with(|| notice_for(packet));
    }

    /// Handles a read that found nothing, and returns the outcome if the wait is over.
    pub fn handle_nothing(&mut self, now: Time) -> Option<Result<Packet>> {
        self.has_waited = true;
        let is_over =
            self.late_since.is_some() || (self.deadline..=self.deadline + LATE).contains(&now);
        let error = if self.timeout_ms == 0 { Error::NotYet } else { Error::Silence };
        is_over.then(|| self.notice.take().ok_or(error))
    }
}

/// Makes the timeout notice that stands in for a packet, with none of its data. A reply becomes the
/// notice of its request. A request becomes the notice of a response, so that no server takes it
/// for a request; the C library leaves such a notice for each `mad_respond_via`.
pub fn notice_for(packet: &Packet) -> Packet {
    let mut mad = Mad::starting_with(&packet.mad[..COMMON_HEADER]);
    if !packet.is_timeout_notice() {
        mad.set_method(mad.method() ^ method::RESPONSE);
        IB_MAD_STATUS_F.set(&mut mad, 0);
    }
    let length = (size_of::<UmadHeader>() + COMMON_HEADER) as u32;
    let header = UmadHeader { status: libc::ETIMEDOUT, length, ..packet.header };
    Packet { header, mad, len: COMMON_HEADER, ..Packet::empty() }
}

/// Turns a received request into its response, addressed to `to` or else back to its sender.
pub fn turn_into_response(packet: &mut Packet, to: Option<&mut PortId>, status: u16) -> Result<()> {
    let Packet { header, mad, .. } = packet;
    let (class, asked) = (mad.class(), mad.method());
    match to {
        None => header.route = header.route.reversed(class),
        Some(to) => {
            response::fill_in_qp(to, class);
            header.route.aim(class, to)?;
            if class == Class::DIRECTED_SMP {
                response::set_return_path(mad, &to.path)?;
            }
        }
    }
    response::from_request(mad, BaseVersion::InfiniBand, status);
    // A Send has no response method, and the C library clears the component mask.
    if asked == method::SEND {
        mad.set_method(asked);
    }
    if class == Class::SA {
        IB_SA_COMPMASK_F.set64(mad, 0);
    }
    // With a timeout the kernel would wait for a reply to the response, and leave a notice.
    header.timeout_ms = 0;
    Ok(())
}
