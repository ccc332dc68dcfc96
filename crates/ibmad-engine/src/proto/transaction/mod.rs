//! One request of any length, from its first send to its whole reply: tries, BUSY, redirects and
//! RMPP in both directions. Blocking calls, queues and tables all run on it.

mod policy;
mod reply;
mod submission;
#[cfg(test)]
mod tests;
mod tids;
mod transfer;

pub use policy::Policy;
pub use reply::Reply;
pub use submission::{Access, Submission};

use super::demux::WantedTid;
use super::machine::PortState;
use super::retry::{self, AfterSilence, RetryPolicy, Tries};
use super::rmpp::{Receiver, RmppTimers, Sender};
use super::send_quota;
use super::tid::TidKey;
use crate::counter::Counter;
use crate::error::{Errno, Error, Result, errno_from};
use crate::memory::{Id, TryBox};
use crate::time::{MILLISECOND, Micros, SECOND, Time};
use crate::wire::rmpp::{self, Header, flag};
use crate::wire::{Class, MAX_REDIRECTS, Mad, Packet, Redirect, Route, UmadHeader, status};
use policy::ReplyLimit;
use submission::Message;
use tids::Tids;

/// The timeout of each try of a long request that has none of its own. The kernel would otherwise
/// keep the request's spare sends for ever (see `poll_transfer`).
const LONG_REQUEST_TIMEOUT_MS: i32 = 2000;

/// The kernel keeps a send that has no timeout until it is answered, and nothing can withdraw it.
/// Lost ones would fill an agent's quota for good (see `send_quota`). So a read in such a class is
/// given to the kernel for this long at a time, and sent again without using up a try.
const RENEWAL_MS: i32 = 10_000;

/// The outcome of one step of a transaction: an error, the whole reply, or nothing yet.
pub type Progress = Result<Option<Reply>>;

/// What the transaction's owner may want to know of the last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// A try has gone out that follows `earlier` ones.
    Retried {
        earlier: u32,
    },
    Redirected(Redirect),
    RedirectWithoutLid,
}

pub struct Transaction {
    /// The request's one MAD or, for a longer request, the headers of its segments.
    request: Packet,
    /// The sender of a request that takes several MADs.
    sender: Option<TryBox<Sender>>,
    policy: Policy,
    kernel_reassembles: bool,
    may_need_grh: bool,
    is_on_omni_path: bool,
    /// Whether the request has no timeout, and is sent again after each [`RENEWAL_MS`].
    is_renewed: bool,
    tids: Tids,
    tries: Tries,
    redirects: u8,
    phase: Phase,
    /// Whether to send the ACK of segment 0, which tells the peer after a long request that it may
    /// now send the reply.
    turn_is_due: bool,
    milestone: Option<Milestone>,
}

enum Phase {
    /// A request of one MAD is on the wire, or the next try of any request is due. `tries` says
    /// which.
    Asking,
    /// The segments of a longer request are going out.
    Sending,
    /// All segments of the request have been acknowledged, and the reply is due by this time.
    Awaiting(Time),
    /// The peer was busy, and the next try is at this time.
    BackingOff(Time),
    /// The reply's segments are coming by this route.
    Receiving(TryBox<Receiver>, Route),
}

impl Transaction {
    /// Returns a transaction that its owner knows by `id`, with no request yet. The struct is
    /// large, so the request is written in place, through [`Self::request_mut`] or [`Self::load`].
    /// [`Self::open`] comes after that.
    #[inline]
    pub fn new(class: Class, id: Id, policy: Policy, retry: RetryPolicy) -> Self {
        Self {
            tids: Tids::new(class, id),
            request: Packet::empty(),
            sender: None,
            policy,
            kernel_reassembles: false,
            may_need_grh: false,
            is_on_omni_path: false,
            is_renewed: false,
            tries: Tries::new(retry),
            redirects: 0,
            phase: Phase::Asking,
            turn_is_due: false,
            milestone: None,
        }
    }

    /// Returns the packet in which the owner lays out a request of one MAD.
    pub fn request_mut(&mut self) -> &mut Packet {
        &mut self.request
    }

    /// Takes a request of any length.
    #[inline]
    pub fn load(&mut self, submission: Submission) -> Result<()> {
        let Submission { message, agent, route, kernel_reassembles, may_need_grh, .. } = submission;
        (self.request.header.agent, self.request.header.route) = (agent, route);
        (self.kernel_reassembles, self.may_need_grh) = (kernel_reassembles, may_need_grh);
        self.is_on_omni_path = submission.is_on_omni_path;
        match message {
            Message::Short { mad, len } => {
                self.is_renewed = submission.retry.timeout_ms < 0
                    && submission.access == Access::Read
                    && send_quota::applies_to(submission.class);
                mad.expand_into(&mut self.request.mad);
                self.request.len = len.into();
                Ok(())
            }
            Message::Long(bytes) => self.load_long(bytes.into_vec()),
        }
    }

    #[cold]
    fn load_long(&mut self, mut bytes: Vec<u8>) -> Result<()> {
        let (UmadHeader { agent, route, .. }, mad) =
            (self.request.header, Mad::starting_with(&bytes));
        self.request = Packet::new(agent, route, mad.clone());
        if bytes.len() <= mad.base_version().max_mad_size() {
            (self.request.len, self.request.long) = (bytes.len(), bytes);
            return Ok(());
        }
        if self.tries.policy().timeout_ms < 0 {
            self.tries =
                Tries::new(RetryPolicy::new(LONG_REQUEST_TIMEOUT_MS, self.tries.policy().tries));
        }
        bytes.drain(..mad.data_offset());
        self.sender = Some(TryBox::new(Sender::new(mad, bytes, timers(self.tries.policy())))?);
        Ok(())
    }

    #[cfg(test)]
    pub fn submitted(submission: Submission, id: Id, policy: Policy) -> Result<Self> {
        let mut transaction = Self::new(submission.class, id, policy, submission.retry);
        transaction.load(submission).map(|()| transaction)
    }

    /// Claims a TID, and returns it. [`Self::close`] releases it.
    pub fn open(&mut self, port: &mut PortState, wanted: WantedTid) -> Result<u64> {
        let tid = self.tids.claim(port, wanted)?;
        self.request.mad.set_tid(tid);
        if let Some(head) = self.request.long.first_chunk_mut() {
            *head = self.request.mad.0;
        }
        Ok(tid)
    }

    /// Releases the transaction's TIDs. `error` is what ended it, if it failed.
    pub fn close(&mut self, port: &mut PortState, error: Option<Error>) {
        if error.is_some_and(Error::is_timeout) {
            port.count(Counter::Timeouts);
        }
        // The sender of a broken-off table may go on for a while, and the kernel passes its
        // segments on unasked (`ib_mad_complete_recv` in Linux's `mad.c`). So any number of packets
        // may still come under this TID.
        if matches!(self.phase, Phase::Receiving(..)) {
            self.tids.outstanding().in_kernel = u32::MAX;
        }
        self.tids.keep(port, 0);
    }

    pub fn route_mut(&mut self) -> &mut Route {
        &mut self.request.header.route
    }

    pub fn tries(&self) -> &Tries {
        &self.tries
    }

    /// Changes what follows a silent try. The owner may do so when a redirect has started the tries
    /// over.
    pub fn set_after_silence(&mut self, after_silence: AfterSilence) {
        self.tries.set_after_silence(after_silence);
    }

    /// Says whether a try has failed, and the next goes out as soon as the owner polls for it.
    pub fn retry_is_due(&self) -> bool {
        matches!(self.phase, Phase::Asking) && self.tries.next_is_due() && self.tries.made() > 0
    }

    /// Says whether a request of one MAD is on the wire, as far as we know.
    pub fn is_on_wire(&self) -> bool {
        matches!(self.phase, Phase::Asking) && !self.tries.wants_to_send()
    }

    /// Returns when the request went out, if it did so only once. Only then does a reply show the
    /// true round trip.
    pub fn only_send(&self) -> Option<Time> {
        (self.is_on_wire() && self.tries.made() == 1).then(|| self.tries.began())
    }

    pub fn poll_milestone(&mut self) -> Option<Milestone> {
        self.milestone.take()
    }

    /// Fills in the next packet to send, and says whether there is one. A try's timeout runs from
    /// this call.
    pub fn poll_transmit(&mut self, port: &mut PortState, packet: &mut Packet) -> Result<bool> {
        match self.poll_request(port)? {
            true => packet.try_clone_from(&self.request).map(|()| true),
            false if self.sender.is_some() => self.poll_transfer(port, packet),
            false => Ok(false),
        }
    }

    /// Says whether a request of one MAD is to be sent now. The owner then sends it from
    /// [`Self::request_mut`], which saves the copy that [`Self::poll_transmit`] makes.
    pub fn poll_request(&mut self, port: &mut PortState) -> Result<bool> {
        if !matches!(self.phase, Phase::Asking) || !self.tries.wants_to_send() {
            return Ok(false);
        }
        self.start_try(port)?;
        if self.sender.is_none() {
            self.request.header.timeout_ms = self.await_reply();
        }
        Ok(self.sender.is_none())
    }

    /// Notes that the device has refused a packet from [`Self::poll_transmit`], or has taken it
    /// only after this delay.
    #[cold]
    pub fn handle_sent(
        &mut self,
        port: &mut PortState,
        packet: &Packet,
        sent: Result<Micros>,
    ) -> Result<()> {
        let error = match sent {
            Ok(delay) => {
                self.tries.postpone(delay);
                self.allow_for_overtaking(port);
                return Ok(());
            }
            Err(error) => error,
        };
        if packet.header.timeout_ms != 0 {
            let left = self.tids.outstanding();
            left.in_kernel = left.in_kernel.saturating_sub(1);
            left.unanswered = left.unanswered.saturating_sub(1);
            port.demux.quota.settle(TidKey::of(&packet.mad));
        }
        // Only this refusal tells a program that its port requires a GRH (`rdma_check_ah_attr` in
        // Linux's `verbs.c`).
        if error == Error::Send(Errno::EINVAL) && std::mem::take(&mut self.may_need_grh) {
            self.route_mut().add_grh();
            (self.phase, self.tries) = (Phase::Asking, Tries::new(self.tries.policy()));
            return Ok(());
        }
        match self.phase {
            Phase::Asking => self.tries.handle_send_error(port.now, error),
            // After the first segment, a refusal is no worse than a loss.
            Phase::Sending if Header::parse(&packet.mad).segment <= 1 => Err(error),
            Phase::Awaiting(_) if packet.header.timeout_ms != 0 => Err(error),
            _ => Ok(()),
        }
    }

    /// Other threads' sends may have reached the kernel before the one just made. If they could
    /// have filled its quota, this puts the try's deadline behind theirs.
    #[cold]
    pub fn allow_for_overtaking(&mut self, port: &mut PortState) {
        let (quota, key, began) = (&mut port.demux.quota, self.tids.key(), self.tries.began());
        if self.is_on_wire() && quota.may_be_overtaken(key) {
            quota.settle(key);
            self.tries
                .start(began, quota.admit(began, key, retry::backstop(self.kernel_timeout_ms())));
        }
    }

    /// Returns when [`Self::handle_timeout`] is due.
    pub fn poll_timeout(&self) -> Time {
        match (&self.phase, &self.sender) {
            (Phase::Sending, Some(sender)) => sender.poll_timeout(),
            (Phase::Awaiting(time) | Phase::BackingOff(time), _) => *time,
            (Phase::Receiving(receiver, _), _) => receiver.poll_timeout(),
            _ => self.tries.poll_timeout(),
        }
    }

    pub fn handle_timeout(&mut self, port: &mut PortState) -> Result<()> {
        match self.phase {
            Phase::Asking => return self.tries.handle_timeout(),
            Phase::Sending | Phase::Receiving(..) => return self.handle_transfer_timeout(port),
            Phase::Awaiting(_) if !self.tries.are_left() => return Err(Error::Silence),
            // A slow peer answers under the old TID, but a kernel ignores a repeated transfer under
            // it. So every second repeat gets a new TID.
            Phase::Awaiting(_) if self.tries.made() % 2 == 0 => self.replace_tid(port)?,
            Phase::Awaiting(_) | Phase::BackingOff(_) => {}
        }
        self.phase = Phase::Asking;
        self.tries.try_again();
        Ok(())
    }

    /// Takes a response or a timeout notice from the owner's mailbox.
    pub fn handle_packet(&mut self, port: &mut PortState, packet: &mut Packet) -> Progress {
        if !self.tids.note_arrival(packet) {
            return stale(port);
        }
        if packet.is_timeout_notice() {
            let is_current = TidKey::of(&packet.mad) == self.tids.key();
            if is_current && self.sender.is_none() && matches!(self.phase, Phase::Asking) {
                // A notice that comes much sooner says that the request could not be delivered.
                // That holds also if another call has read it, and this one gets it much later.
                let came = packet.stored.unwrap_or(port.now);
                let is_renewal_due =
                    came - self.tries.began() > RENEWAL_MS as Micros * MILLISECOND / 2;
                match self.is_renewed && is_renewal_due {
                    true => self.tries.start_over(),
                    false => self.tries.handle_notice(came, errno_from(packet.header.status))?,
                }
            }
            return Ok(None);
        }
        match self.policy.reply {
            ReplyLimit::Bytes(limit) => self.handle_any_length(port, packet, limit),
            _ => self.handle_one_mad(port, packet),
        }
    }

    fn handle_any_length(
        &mut self,
        port: &mut PortState,
        packet: &mut Packet,
        limit: usize,
    ) -> Progress {
        let data = match (&self.phase, Header::of(&packet.mad)) {
            (Phase::Receiving(..), None) => return stale(port),
            (Phase::Receiving(..), Some(header)) => {
                return self.handle_rmpp(port, packet, &header, limit);
            }
            // A kernel that has no server for a segment returns it with an error status
            // (`generate_unmatched_resp` in Linux's `mad.c`).
            (Phase::Sending, Some(_)) if packet.mad.status() != 0 => Ok(Vec::new()),
            (_, None) => packet.copy_data(self.request.mad.attribute()),
            (_, Some(header)) if reply::is_segment(packet, &header, self.kernel_reassembles) => {
                return self.handle_rmpp(port, packet, &header, limit);
            }
            (_, Some(header)) => reply::reassembled(packet, &header, limit),
        };
        self.handle_whole_reply(port, &packet.mad, data)
    }

    /// Takes a packet for a request that has been cancelled.
    pub fn ignore(&mut self, packet: &Packet) {
        self.tids.note_arrival(packet);
    }

    #[inline]
    fn handle_one_mad(&mut self, port: &mut PortState, packet: &Packet) -> Progress {
        if packet.is_long() {
            return Err(Error::MoreThanOneMad);
        }
        if self.policy.status(&packet.mad) != 0 {
            return self.handle_status(port, &packet.mad).map(|()| None);
        }
        match self.policy.reply {
            ReplyLimit::OneSegment => {
                let header = Header::parse(&packet.mad);
                if header.has(flag::ACTIVE | flag::FIRST) && header.version != rmpp::VERSION {
                    return Err(Error::Protocol);
                }
            }
            // An agent without kernel RMPP gets a table's first segment as if it were the reply.
            _ if Header::of(&packet.mad).is_some_and(|header| header.is_part()) => {
                return Err(Error::MoreThanOneMad);
            }
            _ => {}
        }
        Ok(Some(Reply::default()))
    }

    fn handle_whole_reply(
        &mut self,
        port: &mut PortState,
        head: &Mad,
        data: Result<Vec<u8>>,
    ) -> Progress {
        match self.policy.status(head) {
            0 => Reply::new(head, data?).map(Some),
            _ => self.handle_status(port, head).map(|()| None),
        }
    }

    /// Prepares another try after a redirect or BUSY. Any other status is the error.
    #[cold]
    fn handle_status(&mut self, port: &mut PortState, head: &Mad) -> Result<()> {
        let status = self.policy.status(head);
        let is_busy = self.policy.retries_busy && status & status::BUSY != 0;
        if is_busy && matches!(self.phase, Phase::BackingOff(_)) {
            return stale(port).map(drop);
        }
        let info = self.policy.redirect_info(head).filter(|_| status == status::REDIRECT);
        match info.map(Redirect::parse) {
            Some(Some(_)) if self.redirects == MAX_REDIRECTS => return Err(Error::RedirectLoop),
            Some(Some(redirect)) => {
                port.count(Counter::Redirects);
                self.route_mut().redirect(&redirect);
                (self.redirects, self.phase) = (self.redirects + 1, Phase::Asking);
                self.milestone = Some(Milestone::Redirected(redirect));
                self.tries.start_over();
                return self.prepare_tid_after(port, head);
            }
            Some(None) => self.milestone = Some(Milestone::RedirectWithoutLid),
            None => {}
        }
        if is_busy {
            self.tries.withdraw_refused();
        }
        if is_busy && self.tries.are_left() {
            // The pause is a sixteenth of the timeout at first, and doubles with each try.
            let longest = self.tries.policy().timeout().min(SECOND);
            let pause = longest >> 5u32.saturating_sub(self.tries.made());
            self.phase = Phase::BackingOff(port.now + pause.max(MILLISECOND));
            return self.prepare_tid_after(port, head);
        }
        port.count(Counter::ErrorStatuses);
        Err(Error::Status(status))
    }

    /// A request keeps its TID after a reply, if it can. But the kernel swallows a second transfer
    /// under the TID of one that it has finished (`complete_rmpp` in Linux's `mad_rmpp.c`).
    fn prepare_tid_after(&mut self, port: &mut PortState, reply: &Mad) -> Result<()> {
        let runs_rmpp = matches!(self.policy.reply, ReplyLimit::Bytes(_));
        let was_transfer = self.sender.is_some() || (runs_rmpp && Header::of(reply).is_some());
        if was_transfer || TidKey::of(reply) != self.tids.key() {
            return self.replace_tid(port);
        }
        self.tids.keep(port, 1);
        Ok(())
    }

    fn replace_tid(&mut self, port: &mut PortState) -> Result<()> {
        self.add_tid(port)?;
        self.tids.keep(port, 1);
        Ok(())
    }

    #[cold]
    fn add_tid(&mut self, port: &mut PortState) -> Result<()> {
        self.open(port, WantedTid::Fresh)?;
        self.tries.note_fresh_tid();
        Ok(())
    }

    fn start_try(&mut self, port: &mut PortState) -> Result<()> {
        if self.retry_is_due() {
            port.count(Counter::Retries);
            self.milestone = Some(Milestone::Retried { earlier: self.tries.made() });
        }
        if self.tries.needs_fresh_tid() {
            self.add_tid(port)?;
        }
        let on_wire = match &mut self.sender {
            Some(sender) => {
                sender.rewind(self.request.mad.tid());
                // A request of two segments has too few sends that wait for a reply (see
                // `poll_transfer`). An early ACK, which any peer ignores, makes one more.
                (self.phase, self.turn_is_due) = (Phase::Sending, sender.segments() == 2);
                port.now
            }
            None => {
                let duration = retry::backstop(self.kernel_timeout_ms());
                port.demux.quota.admit(port.now, self.tids.key(), duration)
            }
        };
        self.tries.start(port.now, on_wire);
        Ok(())
    }

    /// Counts one more send for which the kernel lets a reply through, and returns the timeout to
    /// send it with.
    fn await_reply(&mut self) -> i32 {
        let left = self.tids.outstanding();
        left.in_kernel = left.in_kernel.saturating_add(1);
        left.unanswered = left.unanswered.saturating_add(1);
        self.kernel_timeout_ms()
    }

    fn kernel_timeout_ms(&self) -> i32 {
        if self.is_renewed { RENEWAL_MS } else { self.tries.timeout_ms() }
    }
}

fn timers(retry: RetryPolicy) -> RmppTimers {
    RmppTimers { timeout: retry.timeout(), resends: retry.tries.saturating_sub(1) }
}

fn stale(port: &PortState) -> Progress {
    port.count(Counter::Stale);
    Ok(None)
}
