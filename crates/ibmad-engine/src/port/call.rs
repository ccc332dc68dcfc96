//! Blocking calls: one transaction on the caller's stack, and a reply of one MAD.

use super::Port;
use super::dispatcher::{AfterSend, Caller};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::{Call, Event, Listener};
use crate::proto::demux::WantedTid;
use crate::proto::transaction::{Milestone, Policy, Progress, Transaction};
use crate::time::Time;
use crate::transport::Transport;
use crate::wire::{Packet, Request, rmpp};

/// A transaction with what its caller lends it.
pub(super) struct BlockingCall<'a> {
    pub transaction: &'a mut Transaction,
    /// It moves along with redirects.
    pub to: &'a mut PortId,
    /// For all that is received. It ends with the reply.
    pub packet: &'a mut Packet,
    pub listener: Listener,
}

impl<T: Transport> Port<T> {
    /// Asks, following redirects and moving `to` along. The request gets the TID that went out.
    pub fn rpc(
        &self,
        request: &mut Request,
        to: &mut PortId,
        data: &[u8],
        reply: &mut Packet,
    ) -> Result<()> {
        self.call(Call::Rpc, request, to, None, data, reply)
    }

    /// Asks without following redirects. A caller that brings an RMPP header gets the reply's, and
    /// may so run the protocol itself.
    pub fn rmpp_rpc(
        &self,
        request: &mut Request,
        to: &PortId,
        rmpp: Option<&mut rmpp::Header>,
        data: &[u8],
        reply: &mut Packet,
    ) -> Result<()> {
        // Callers reuse their struct, which holds the status of their last failure.
        request.status = 0;
        let outcome = self.call(Call::RmppRpc, request, &mut { *to }, rmpp.as_deref(), data, reply);
        match (rmpp, outcome) {
            (Some(header), Ok(())) => *header = rmpp::Header::parse(&reply.mad),
            (Some(header), Err(Error::Protocol)) => {
                header.flags = rmpp::Header::parse(&reply.mad).flags
            }
            _ => {}
        }
        outcome
    }

    #[inline(never)]
    fn call(
        &self,
        call: Call,
        request: &mut Request,
        to: &mut PortId,
        rmpp: Option<&rmpp::Header>,
        data: &[u8],
        packet: &mut Packet,
    ) -> Result<()> {
        self.inlined_call(call, request, to, rmpp, data, packet)
    }

    /// The counter query has a copy of its own, in which its class and policy are constants.
    pub(super) fn inlined_call(
        &self,
        call: Call,
        request: &mut Request,
        to: &mut PortId,
        rmpp: Option<&rmpp::Header>,
        data: &[u8],
        packet: &mut Packet,
    ) -> Result<()> {
        let (policy, wanted) = Policy::of_blocking_call(call, request.tid, rmpp);
        let retry = self.settings.blocking_retry(request.class, request.timeout_ms).inspect_err(
            |&error| {
                let (tries, timeout_ms) = (self.settings.tries(), request.timeout_ms);
                self.tell(Event::Failed { call, to, error, tries, timeout_ms });
            },
        )?;
        let transaction = &mut Transaction::new(request.class, 0, policy, retry);
        self.compose(transaction.request_mut(), request, to, rmpp, data)?;
        let mut blocking = BlockingCall { transaction, to, packet, listener: self.listener };
        let outcome = self.run(&mut blocking, wanted, &mut request.tid);

        let (to, tries) = (&*blocking.to, blocking.transaction.tries().made() as i32);
        match outcome {
            Ok(()) => self.tell(Event::Answered(blocking.packet)),
            Err(Error::Status(status)) => {
                self.tell(Event::Answered(blocking.packet));
                self.tell(Event::Refused { call, to, status });
            }
            Err(Error::Protocol) => self.tell(Event::BadRmppVersion),
            Err(error) => {
                self.tell(Event::Failed { call, to, error, tries, timeout_ms: retry.timeout_ms })
            }
        }
        outcome
    }

    /// Feeds a transaction until it ends. `tid` gets the first that it goes out under.
    pub(super) fn run(
        &self,
        call: &mut BlockingCall,
        wanted: WantedTid,
        tid: &mut u64,
    ) -> Result<()> {
        let mut caller = self.dispatcher.enter(None)?;
        *tid = call.transaction.open(&mut caller.port(), wanted)?;
        let error = loop {
            match self.advance(&mut caller, call) {
                Ok(None) => caller.read_clock(),
                ended => break ended.err(),
            };
        };
        call.transaction.close(&mut caller.port(), error);
        error.map_or(Ok(()), Err)
    }

    /// Sends what is due, and waits for a packet or the timer.
    fn advance(&self, caller: &mut Caller<T>, call: &mut BlockingCall) -> Progress {
        let BlockingCall { transaction, packet, listener, .. } = call;
        let has_packet = transaction.poll_request(&mut caller.port())?;
        let timer = transaction.poll_timeout();
        let arrived = if has_packet {
            let after = caller.send_and_read(packet, timer, || {
                listener(&match transaction.poll_milestone() {
                    Some(Milestone::Retried { earlier }) => {
                        let timeout_ms = transaction.tries().policy().timeout_ms;
                        Event::Retrying { earlier, timeout_ms }
                    }
                    _ => Event::Asking(transaction.request_mut()),
                });
                self.transport().send(transaction.request_mut())
            });
            match after {
                AfterSend::Read(Ok(true)) => Ok(true),
                AfterSend::Read(nothing) => {
                    transaction.allow_for_overtaking(&mut caller.port());
                    nothing
                }
                AfterSend::NotRead(sent) => {
                    packet.try_clone_from(transaction.request_mut())?;
                    return transaction
                        .handle_sent(&mut caller.port(), packet, sent)
                        .map(|()| None);
                }
            }
        } else {
            caller.receive(packet, timer, Time::NEVER)
        };
        match arrived {
            Ok(true) => handle_packet(caller, call),
            // With no timeout, a signal is the program's only way out, as on the C library.
            Err(Error::Interrupted) if transaction.tries().policy().timeout_ms < 0 => {
                Err(Error::Interrupted)
            }
            Ok(false) | Err(Error::Interrupted) => {
                let due = caller.port_if_due(transaction.poll_timeout());
                due.map_or(Ok(()), |mut port| transaction.handle_timeout(&mut port)).map(|()| None)
            }
            Err(error) => Err(error),
        }
    }
}

fn handle_packet<T: Transport>(caller: &mut Caller<T>, call: &mut BlockingCall) -> Progress {
    let BlockingCall { transaction, to, packet, listener } = call;
    if packet.is_timeout_notice() {
        caller.read_clock();
    }
    let progress = transaction.handle_packet(&mut caller.port(), packet);
    match transaction.poll_milestone() {
        Some(Milestone::Redirected(redirect)) => {
            caller.unlocked(|| {
                [Event::Answered(packet), Event::Redirected(redirect)].iter().for_each(listener)
            });
            redirect.apply(to);
            transaction.route_mut().aim(packet.mad.class(), to)?;
        }
        Some(Milestone::RedirectWithoutLid) => {
            caller.unlocked(|| listener(&Event::RedirectWithoutLid))
        }
        _ => {}
    }
    progress
}
