//! Single packets, for programs that pair requests and replies themselves.

use super::Port;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::field::IB_SA_COMPMASK_F;
use crate::proto::demux::UNCLAIMED;
use crate::proto::tid::{self, TidKey};
use crate::time::{self, MILLISECOND, Micros, Time};
use crate::transport::Transport;
use crate::wire::{BaseVersion, Class, Packet, Request, method, response, rmpp};

const LATE: Micros = 20 * MILLISECOND;

impl<T: Transport> Port<T> {
    /// Sends once. The reply, or a timeout notice, is left for [`Self::receive`].
    pub fn send(
        &self,
        request: &mut Request,
        to: &PortId,
        rmpp: Option<&rmpp::Header>,
        data: &[u8],
    ) -> Result<()> {
        let tid = tid::chosen_by_program(request.tid);
        let mut packet = Packet::empty();
        self.compose(&mut packet, &Request { tid, ..*request }, to, rmpp, data)?;
        request.tid = tid;
        packet.header.timeout_ms = self.settings.timeout_ms(request.timeout_ms);
        self.tell(Event::Posting(&packet));
        let mut caller = self.dispatcher.enter(Some(UNCLAIMED))?;
        if !packet.mad.is_response() {
            let port = caller.port();
            port.demux.reserve_for_program(port.now, TidKey::of(&packet.mad));
        }
        caller.send(&mut packet)
    }

    /// The next packet that no call has claimed.
    pub fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()> {
        let timeout_ms = self.settings.timeout_ms(timeout_ms);
        let mut caller = self.dispatcher.enter(Some(UNCLAIMED))?;
        let deadline = caller.read_clock() + time::from_timeout(timeout_ms);
        loop {
            // A wait that ends this late was stopped, and its packet may have come meanwhile. Then
            // the time is up only when the device has been read once more.
            let (began, is_late) = (caller.now, caller.now > deadline + LATE);
            let (timer, until) =
                if is_late { (began, Time::NEVER) } else { (Time::NEVER, deadline) };
            if caller.receive(packet, timer, until)? {
                return Ok(());
            }
            if is_late || (deadline..=deadline + LATE).contains(&caller.now) {
                return Err(if timeout_ms == 0 { Error::NotYet } else { Error::Silence });
            }
        }
    }

    /// Turns a received request into its response, and sends that to `to` or else back.
    pub fn respond(&self, packet: &mut Packet, to: Option<&mut PortId>, status: u16) -> Result<()> {
        let Packet { header, mad, .. } = packet;
        let (class, asked) = (mad.class(), mad.method());
        match to {
            None => header.route = header.route.reversed(class),
            Some(to) => {
                response::fill_in_qp(to, class);
                header.route.aim(class, to)?;
                if class == Class::DIRECTED_SMP {
                    response::set_return_path(mad, &to.path)
                        .inspect_err(|_| self.tell(Event::BadHopCount(to.path.hop_count)))?;
                }
            }
        }
        response::from_request(mad, BaseVersion::InfiniBand, status);
        // A Send has no response method, and this call has always cleared the mask.
        if asked == method::SEND {
            mad.set_method(asked);
        }
        if class == Class::SA {
            IB_SA_COMPMASK_F.set64(mad, 0);
        }
        header.agent = self.agent(class);
        // With a timeout the kernel would wait for a reply to the response, and leave a notice.
        header.timeout_ms = 0;
        self.tell(Event::Posting(packet));
        self.dispatcher.enter(Some(UNCLAIMED))?.send(packet)
    }
}
