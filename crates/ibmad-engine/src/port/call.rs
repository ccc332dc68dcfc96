//! Blocking calls: one transaction on the caller's stack, and a reply of one MAD.

use super::Port;
use super::dispatcher::Caller;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::{Call, Event, Listener};
use crate::proto::demux::{UNCLAIMED, WantedTid};
use crate::proto::machine::PortState;
use crate::proto::retry::{AfterSilence, RetryPolicy};
use crate::proto::transaction::{Milestone, Policy, Progress, Transaction};
use crate::time::Time;
use crate::transport::Transport;
use crate::wire::{Packet, Request, rmpp};

/// A transaction, together with the address, the buffer and the listener that its caller lends it.
pub(super) struct BlockingCall<'a> {
    pub transaction: &'a mut Transaction,
    /// The address of the peer, which a redirect changes.
    pub to: &'a mut PortId,
    /// The buffer for every packet of the call. When the call succeeds, it holds the reply.
    pub packet: &'a mut Packet,
    pub listener: Listener,
    /// The policy that the program has set, if that has more than one try.
    pub set_tries: Option<RetryPolicy>,
}

impl<T: Transport> Port<T> {
    /// Sends a request and waits for its reply. A redirect is followed, and changes `to`.
    /// Afterwards `request` has the TID that went out.
    pub fn rpc(
        &self,
        request: &mut Request,
        to: &mut PortId,
        data: &[u8],
        reply: &mut Packet,
    ) -> Result<()> {
        self.call(Call::Rpc, request, to, None, data, reply)
    }

    /// Sends a request and waits for its reply, without following redirects. A caller that passes
    /// an RMPP header gets the reply's header in its place, and may so run the protocol itself.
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

    fn call(
        &self,
        call: Call,
        request: &mut Request,
        to: &mut PortId,
        rmpp: Option<&rmpp::Header>,
        data: &[u8],
        packet: &mut Packet,
    ) -> Result<()> {
        let (policy, wanted) = Policy::of_blocking_call(call, request.tid, rmpp);
        let as_set = self.settings.retry(request.timeout_ms, 0).inspect_err(|&error| {
            let (tries, timeout_ms) = (self.settings.tries(), request.timeout_ms);
            self.tell(Event::Failed { call, to, error, tries, timeout_ms });
        })?;
        self.compose(packet, request, to, rmpp, data)?;
        let set_tries = self.settings.tries_if_set().and(Some(as_set)).filter(|set| set.tries > 1);
        let retry = match set_tries {
            Some(set) => for_peer(set, &self.dispatcher.enter(Some(UNCLAIMED))?.port(), packet),
            None => as_set.no_worse_than_c(&packet.mad),
        };
        let transaction = &mut Transaction::new(request.class, 0, policy, retry);
        transaction.request_mut().try_clone_from(packet)?;
        let mut blocking =
            BlockingCall { transaction, to, packet, listener: self.listener, set_tries };
        let chosen = request.tid;
        let outcome = self.run(&mut blocking, wanted, &mut request.tid);
        if request.tid != chosen {
            self.transport().process().note_written_back(request.tid as u32);
        }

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

    #[cfg(all(test, not(feature = "model-check")))]
    pub fn remembers_silence(&self, request: &Request, to: &PortId) -> bool {
        let mut packet = Packet::empty();
        self.compose(&mut packet, request, to, None, &[]).unwrap();
        let mut caller = self.dispatcher.enter(Some(UNCLAIMED)).unwrap();
        let port = caller.port();
        port.demux.silent_peers.has_peer_of(port.now, &packet)
    }

    /// Runs a transaction until it ends. `tid` gets the TID of the try that was answered, or else
    /// that of the first try, because the kernel refuses the TID of an unanswered try until it has
    /// issued that try's timeout notice.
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
                Ok(None) => {}
                ended => break ended.err(),
            }
        };
        if error.is_none() && call.packet.mad.tid() as u32 != *tid as u32 {
            *tid = (call.packet.mad.tid() as u32).into();
        }
        let (thread, transaction) = (caller.thread, &mut *call.transaction);
        if transaction.tries().made() > 1 || !matches!(error, None | Some(Error::Status(_))) {
            caller.state().callers.last_to_leave_packets = Some(thread);
        }
        let port = &mut caller.port();
        let had_whole_tries =
            transaction.tries().policy().after_silence == AfterSilence::WholeTries;
        match error {
            Some(Error::Silence) if had_whole_tries => {
                port.demux.silent_peers.note_silence(port.now, transaction.request_mut())
            }
            // The reply may have come from another address than the request went to.
            None | Some(Error::Status(_)) => {
                port.demux.silent_peers.note_answer(transaction.request_mut())
            }
            Some(_) => {}
        }
        transaction.close(port, error);
        error.map_or(Ok(()), Err)
    }

    /// Sends what is due, and waits for a packet or the timer.
    fn advance(&self, caller: &mut Caller<T>, call: &mut BlockingCall) -> Progress {
        // The precise clock is read here. The cheaper one may be a tick behind, and a try would
        // then end before the C library's.
        caller.read_clock();
        if call.transaction.poll_request(&mut caller.port())? {
            send(caller, call)?;
        }
        let transaction = &mut *call.transaction;
        match caller.receive(call.packet, transaction.poll_timeout(), Time::NEVER) {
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

/// Returns the policy that the program has set, unless the request's peer has lately been silent
/// through all of those tries.
fn for_peer(set: RetryPolicy, port: &PortState, request: &Packet) -> RetryPolicy {
    match port.demux.silent_peers.has_peer_of(port.now, request) {
        true => set.no_worse_than_c(&request.mad),
        false => set,
    }
}

fn send<T: Transport>(caller: &mut Caller<T>, call: &mut BlockingCall) -> Result<()> {
    let BlockingCall { transaction, packet, listener, .. } = call;
    packet.try_clone_from(transaction.request_mut())?;
    let retrying = match transaction.poll_milestone() {
        Some(Milestone::Retried { earlier }) => {
            Some(Event::Retrying { earlier, timeout_ms: transaction.tries().policy().timeout_ms })
        }
        _ => None,
    };
    let began = caller.now;
    caller.unlocked(|| listener(&retrying.unwrap_or(Event::Asking(packet))));
    let sent = caller.send_or_wait(packet).map(|()| caller.read_clock() - began);
    transaction.handle_sent(&mut caller.port(), packet, sent)
}

fn handle_packet<T: Transport>(caller: &mut Caller<T>, call: &mut BlockingCall) -> Progress {
    let BlockingCall { transaction, to, packet, listener, set_tries } = call;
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
            if let Some(set) = *set_tries {
                let retry = for_peer(set, &caller.port(), transaction.request_mut());
                transaction.set_after_silence(retry.after_silence);
            }
        }
        Some(Milestone::RedirectWithoutLid) => {
            caller.unlocked(|| listener(&Event::RedirectWithoutLid))
        }
        _ => {}
    }
    progress
}
