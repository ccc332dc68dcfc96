//! Checks that, whatever packets a port receives, each of its requests ends exactly once, its
//! server frees all that it holds for incoming requests, and nothing that it sends is longer than
//! one MAD.

use super::{Input, received};
use crate::address::PortId;
use crate::counter::Counters;
use crate::event::Call;
use crate::proto::demux::{Demux, MailboxId};
use crate::proto::machine::{Machine, Outbox, PortState};
use crate::proto::queue::Scheduler;
use crate::proto::retry::RetryPolicy;
use crate::proto::server::{self, Answer, Response, Selection, Selector, Service};
use crate::proto::transaction::{Policy, Submission, Transaction};
use crate::time::{MILLISECOND, Time};
use crate::wire::rmpp::{Header, flag, kind};
use crate::wire::{BaseVersion, Class, Packet, Request, method};

const RETRY: RetryPolicy = RetryPolicy::new(100, 3);
const CLASSES: [u8; 8] = [0x03, 0x30, 0x32, 0x06, 0x04, 0x01, 0x81, 0x09];
const REQUESTS: u64 = 2;
const LIMIT: usize = 10_000;

/// The state that a port's state machines share, and every packet that they have sent.
struct Wire {
    now: Time,
    demux: Demux,
    outbox: Outbox,
    counters: Counters,
    sent: Vec<Packet>,
}

/// A port with a queue, a server and a blocking call, each with the mailbox for its packets.
struct Host {
    wire: Wire,
    queue: (MailboxId, Scheduler),
    server: (MailboxId, Service),
    call: (MailboxId, Option<Transaction>),
    ended: Vec<u64>,
}

pub fn check(bytes: &[u8]) {
    let mut input = Input(bytes);
    let mut host = Host::new(&mut input);
    while !input.is_empty() {
        match input.byte() % 8 {
            0 => host.wait_until(host.wire.now + u64::from(input.byte()) * MILLISECOND),
            _ => host.receive(any_packet(&mut input, &host.wire.sent)),
        }
        host.work(&mut input);
    }
    for _ in 0..1000 {
        if host.next_timer() == Time::NEVER {
            host.ended.sort_unstable();
            assert!(host.ended.into_iter().eq(0..REQUESTS) && host.call.1.is_none());
            return assert_eq!(host.server.1.readiness().load, 0);
        }
        host.wait_until(host.next_timer());
        host.work(&mut input);
    }
    panic!("the port never came to rest");
}

/// Makes a packet for the port to receive from one that the port has sent. The input chooses
/// whether it becomes a request or a response, and its status, RMPP header and length. It may also
/// overwrite a few bytes, change the sender's LID or make the packet a timeout notice.
fn any_packet(input: &mut Input, sent: &[Packet]) -> Packet {
    let pattern = &sent[sent.len() - 1 - usize::from(input.byte()) % sent.len()];
    let (mut mad, mut route) = (pattern.mad.clone(), pattern.header.route);
    let size = mad.base_version().max_mad_size() as u32;
    mad[3] ^= input.pick(&[method::RESPONSE, method::RESPONSE, 0]);
    mad[5] = input.pick(&[0, 0, 0, 0, 0, 1, 2, 0x0c]);
    if let Some(kind) = input.pick(&[None, Some(kind::DATA), Some(kind::DATA), Some(kind::ACK)]) {
        let (number, full) = (input.number(&[1, 1, 2, 3, 0]), size - 36);
        let flags =
            flag::ACTIVE | (flag::FIRST * u8::from(number == 1)) | (input.byte() & flag::LAST);
        Header::new(kind, flags, number, input.number(&[0, 44, 65, full, full + 44]))
            .emit(&mut mad);
    }
    for _ in 0..input.pick(&[0, 0, 1, 4]) {
        let at = usize::from(input.byte());
        mad[at] = input.byte();
    }
    route.lid[1] ^= input.pick(&[0, 0, 0, 1]);
    let len = input.number(&[size, size, size, size, size, 24, 80, size + 24]) as usize % 8192;
    let mut packet = received(route, &mad, len, 0);
    packet.header.status = if input.byte() % 16 == 15 { libc::ETIMEDOUT } else { 0 };
    packet
}

impl Wire {
    fn at(&mut self, mailbox: MailboxId) -> PortState<'_> {
        let Self { now, demux, outbox, counters, .. } = self;
        PortState { now: *now, mailbox, demux, outbox, counters }
    }

    fn send(&mut self, packet: Packet) {
        assert!(packet.len >= 36 && !packet.is_several_mads() && packet.bytes().is_ok());
        self.sent.push(packet);
    }

    fn flush(&mut self, (mailbox, machine): &mut (MailboxId, impl Machine)) {
        let mut packet = Packet::empty();
        while machine.poll_transmit(&mut self.at(*mailbox), &mut packet) {
            self.send(packet.clone());
        }
        while let Some(packet) = self.outbox.pop_front() {
            self.send(packet);
        }
    }
}

impl Host {
    fn new(input: &mut Input) -> Self {
        let version = input.pick(&[BaseVersion::InfiniBand, BaseVersion::OmniPath]);
        let (class, mut demux) = (Class(input.pick(&CLASSES)), Demux::new(1).unwrap());
        let [for_queue, for_server, for_call] = [(); 3].map(|()| demux.open().unwrap());
        let submission = |base_version: BaseVersion, method, size| {
            let data_offset = base_version.data_offset(class);
            let request =
                Request { base_version, data_offset, ..Request::new(class, method, 0x12, 0) };
            Submission {
                retry: RETRY,
                ..Submission::new(&request, &PortId::at(2), &vec![1; size]).unwrap()
            }
        };

        let (methods, mut scheduler) =
            ([method::GET, method::SET, method::GET_TABLE], Scheduler::default());
        for tag in 0..REQUESTS {
            let mads = if class.has_rmpp() { input.pick(&[0, 0, 1, 2]) } else { 0 };
            let mut submission =
                submission(version, input.pick(&methods), mads * version.max_mad_size());
            submission.kernel_reassembles = mads == 0 && input.pick(&[false, true]);
            scheduler.submit(submission, tag).unwrap();
        }

        let selectors = methods.map(|method| Selector { method: method.into(), attribute: 0x12 });
        let selection = Selection::new(version, class, 0, &selectors).unwrap();
        demux.subscribe(for_server, class, selection.served).unwrap();
        let options = server::Options { contexts: 2, max_request: LIMIT, ..Default::default() };

        let (outbox, counters, sent) = Default::default();
        let mut wire = Wire { now: Time(1), demux, outbox, counters, sent };
        let (policy, tid) =
            Policy::of_blocking_call(input.pick(&[Call::Rpc, Call::RmppRpc]), 0, None);
        let get = submission(BaseVersion::InfiniBand, method::GET, 0);
        let mut call = Transaction::new(get.class, 0, policy, get.retry);
        call.load(get).unwrap();
        call.open(&mut wire.at(for_call), tid).unwrap();

        let mut host = Self {
            wire,
            queue: (for_queue, scheduler),
            server: (for_server, Service::new(selection, options)),
            call: (for_call, Some(call)),
            ended: Vec::new(),
        };
        host.work(input);
        host
    }

    fn receive(&mut self, mut packet: Packet) {
        let Ok(mailbox) = self.wire.demux.sort(&packet) else { return };
        let port = &mut self.wire.at(mailbox);
        if mailbox == self.queue.0 {
            self.queue.1.handle_packet(port, &mut packet);
        } else if mailbox == self.server.0 {
            self.server.1.handle_packet(port, &mut packet);
        } else if mailbox == self.call.0 {
            self.step_call(|call, port| call.handle_packet(port, &mut packet) != Ok(None));
        }
    }

    /// Runs `step` on the blocking call, and closes the call if `step` returns true.
    fn step_call(&mut self, step: impl FnOnce(&mut Transaction, &mut PortState) -> bool) {
        let port = &mut self.wire.at(self.call.0);
        if let Some(mut call) = self.call.1.take_if(|call| step(call, port)) {
            call.close(port, None);
        }
    }

    fn next_timer(&self) -> Time {
        let of_call = self.call.1.as_ref().map_or(Time::NEVER, Transaction::poll_timeout);
        of_call.min(self.queue.1.poll_timeout()).min(self.server.1.poll_timeout())
    }

    fn wait_until(&mut self, time: Time) {
        self.wire.now = self.wire.now.max(time);
        self.queue.1.handle_timeout(&mut self.wire.at(self.queue.0));
        self.server.1.handle_timeout(&mut self.wire.at(self.server.0));
        self.step_call(|call, port| {
            call.poll_timeout() <= time && call.handle_timeout(port).is_err()
        });
    }

    /// Does the work of the port and its program: answers the server's requests, sends every packet
    /// that is due, and collects the queue's completions.
    fn work(&mut self, input: &mut Input) {
        let Self { wire, queue, server, call, ended } = self;
        while let Some(request) = server.1.poll_item(&mut wire.at(server.0)) {
            assert!(request.data.len() <= LIMIT);
            let (data, port) = (&vec![2; input.pick(&[0, 64, 400, 4200])], &mut wire.at(server.0));
            let answer = Answer { status: 0, attribute: 0x12, modifier: 0, data, record_size: 8 };
            match Response::new(&request.first, &answer) {
                Ok(response) => {
                    let sending = server.1.respond(port, &request, response).unwrap();
                    wire.send(sending.packet);
                }
                Err(_) => server.1.forget(port, &request),
            }
        }
        wire.flush(server);
        wire.flush(queue);
        while let Some(completion) = queue.1.poll_item(&mut wire.at(queue.0)) {
            let reply = completion.outcome.unwrap_or_default();
            assert!(reply.record_count * reply.record_size <= reply.data.len());
            ended.push(completion.tag);
        }
        let mut packet = Packet::empty();
        if call
            .1
            .as_mut()
            .is_some_and(|it| it.poll_transmit(&mut wire.at(call.0), &mut packet).unwrap())
        {
            wire.send(packet);
        }
    }
}
