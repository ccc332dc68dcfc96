//! Sends and receives single packets, for programs that pair requests and replies themselves.

use super::Port;
use super::dispatcher::{Arrival, Caller};
use crate::address::PortId;
use crate::error::{Errno, Error, Result};
use crate::event::Event;
use crate::proto::demux::UNCLAIMED;
use crate::proto::messages::{Reception, Situation, turn_into_response};
use crate::proto::tid::TidKey;
use crate::transport::Transport;
use crate::wire::{Packet, Request, rmpp};

impl<T: Transport> Port<T> {
    /// Sends a request once. The reply, or a timeout notice, is left for [`Self::receive`].
    pub fn send(
        &self,
        request: &mut Request,
        to: &PortId,
        rmpp: Option<&rmpp::Header>,
        data: &[u8],
    ) -> Result<()> {
        let tid = self.transport().process().tid_for_program(request.tid);
        let mut packet = Packet::empty();
        self.compose(&mut packet, &Request { tid, ..*request }, to, rmpp, data)?;
        request.tid = tid;
        packet.header.timeout_ms = self.settings.timeout_ms(request.timeout_ms);
        self.tell(Event::Posting(&packet));
        let mut caller = self.dispatcher.enter(Some(UNCLAIMED))?;
        // If the program has read the last long reply, the next may have the same TID.
        if let Some((key, _)) = caller.state().demux.left_in_device {
            let is_unread = caller.unlocked(|| self.transport().is_readable());
            caller.state().demux.left_in_device = is_unread.then_some((key, caller.now));
        }
        if packet.mad.is_response() {
            return caller.send_or_wait(&mut packet);
        }
        let mut post = |caller: &mut Caller<T>, tid| {
            packet.mad.set_tid(tid);
            let (port, key) = (caller.port(), TidKey::of(&packet.mad));
            port.demux.reserve_for_program(port.now, key, packet.header.timeout_ms);
            caller.send_or_wait(&mut packet)
        };
        // A blocking call's repeated try can outlast the C library's only try, and the kernel
        // refuses its TID until it has ended. A request that reuses that TID then gets a new one,
        // unless it belongs to an RMPP transfer that the program runs.
        let port = caller.port();
        let may_be_replaced =
            port.demux.is_held_by_ended_call(port.now, TidKey::new(request.class, tid))
                && !rmpp.is_some_and(|header| header.has(rmpp::flag::ACTIVE));
        match post(&mut caller, tid) {
            Err(Error::Send(Errno::EINVAL)) if may_be_replaced => {
                request.tid = self.transport().process().tid_for_program(0);
                post(&mut caller, request.tid)
            }
            sent => sent,
        }
    }

    /// Waits for the next packet that no call has claimed. After `Error::MoreThanOneMad`, `packet`
    /// has the start of a reply that is still in the device.
    pub fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()> {
        let mut caller = self.dispatcher.enter(Some(UNCLAIMED))?;
        let mut wait = Reception::new(caller.read_clock(), self.settings.timeout_ms(timeout_ms));
        loop {
            let (timer, deadline) = wait.next_read(caller.now);
            match caller.receive_any(packet, timer, deadline)? {
                Arrival::Own => return Ok(()),
                Arrival::LeftInDevice => return Err(Error::MoreThanOneMad),
                Arrival::Discarded => {
                    let (now, thread, state) = (caller.read_clock(), caller.thread, caller.state());
                    let situation = Situation {
                        awaited_until: state.demux.program_waits_until(),
                        is_shared: state.callers.has_other_thread(thread),
                        expects_leftovers: state.callers.last_to_leave_packets == Some(thread),
                    };
                    wait.handle_discarded(now, packet, situation);
                }
                Arrival::Nothing => {
                    if let Some(outcome) = wait.handle_nothing(caller.now) {
                        return outcome.map(|notice| *packet = notice);
                    }
                }
            }
        }
    }

    /// Turns a received request into its response, and sends that to `to`, or else back to the
    /// request's sender.
    pub fn respond(&self, packet: &mut Packet, to: Option<&mut PortId>, status: u16) -> Result<()> {
        let class = packet.mad.class();
        if let Some(to) = to.as_deref() {
            self.warn_of_bad_route(class, to);
        }
        turn_into_response(packet, to, status)?;
        packet.header.agent = self.agent(class);
        self.tell(Event::Posting(packet));
        self.dispatcher.enter(Some(UNCLAIMED))?.send_or_wait(packet)
    }
}
