//! Single packets, for programs that pair requests and replies themselves.

use super::Port;
use super::switchboard::UNCLAIMED;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::field::IB_SA_COMPMASK_F;
use crate::time;
use crate::transport::Transport;
use crate::wire::{Class, Packet, Request, method, response, rmpp, tid};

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
        self.tell(Event::Posting(&packet));
        self.post.send(&mut packet, self.settings.timeout_ms(request.timeout_ms))
    }

    /// The next packet that no call has claimed.
    pub fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()> {
        let timeout_ms = self.settings.timeout_ms(timeout_ms);
        let now = self.transport().now();
        match self.post.receive(UNCLAIMED, packet, now, now + time::from_timeout(timeout_ms))? {
            true => Ok(()),
            false if timeout_ms == 0 => Err(Error::NotYet),
            false => Err(Error::Silence),
        }
    }

    /// Turns a received request into its response, and sends that to `to` or else back.
    pub fn respond(&self, packet: &mut Packet, to: Option<&mut PortId>, status: u16) -> Result<()> {
        let Packet { envelope, mad, .. } = packet;
        let (class, asked) = (mad.class(), mad.method());
        match to {
            None => envelope.route = envelope.route.reversed(class),
            Some(to) => {
                response::fill_in_qp(to, class);
                envelope.route.aim(class, to)?;
                if class == Class::DIRECTED_SMP {
                    response::set_return_path(mad, &to.path)
                        .inspect_err(|_| self.tell(Event::BadHopCount(to.path.hop_count)))?;
                }
            }
        }
        response::turn_round(mad, status);
        // A Send has no response method, and this call has always cleared the mask.
        if asked == method::SEND {
            mad.set_method(asked);
        }
        if class == Class::SA {
            IB_SA_COMPMASK_F.set64(mad, 0);
        }
        envelope.agent = self.agent(class);
        self.tell(Event::Posting(packet));
        // With a timeout the kernel would wait for a reply to the response, and leave a notice.
        self.post.send(packet, 0)
    }
}
