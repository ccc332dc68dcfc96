//! Blocking calls: one request, one reply of one MAD.

use super::Port;
use super::claims::Ticket;
use super::switchboard::{MailboxId, Switchboard};
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::event::{Call, Counter, Event};
use crate::field::IB_MAD_STATUS_F;
use crate::retry::Tries;
use crate::transport::Transport;
use crate::wire::{Class, MAX_REDIRECTS, Packet, Redirect, Request, rmpp, status, tid};

/// Where these calls look for a redirect's ClassPortInfo, whatever the class.
const REDIRECT_OFFSET: usize = 64;

/// A blocking call's place in the switchboard, from its first send to its return.
struct Exchange<'a, T: Transport> {
    port: &'a Port<T>,
    call: Call,
    mailbox: MailboxId,
    /// Whether the mailbox is closed, because the last reply has come.
    has_left: bool,
    class: Class,
    /// The request's, unless another thread is using that one.
    tid: u64,
    timeout_ms: i32,
    tries: Tries,
}

impl<T: Transport> Port<T> {
    /// Asks, following redirects and moving `to` along. A TID of 0 is replaced by the one drawn.
    #[inline]
    pub fn rpc(
        &self,
        request: &mut Request,
        to: &mut PortId,
        data: &[u8],
        reply: &mut Packet,
    ) -> Result<()> {
        let mut packet = Packet::empty();
        self.compose(&mut packet, request, to, None, data)?;
        let mut exchange = Exchange::open(self, Call::Rpc, request, to)?;
        let mut redirects = 0;
        loop {
            exchange.ask(&mut packet, to, reply)?;
            if reply.mad.status() != status::REDIRECT {
                break;
            }
            let Some(redirect) = Redirect::parse(&reply.mad[REDIRECT_OFFSET..]) else {
                self.tell(Event::RedirectWithoutLid);
                break;
            };
            if redirects == MAX_REDIRECTS {
                return Err(exchange.failed(to, Error::RedirectLoop));
            }
            redirects += 1;
            self.counters().count(Counter::Redirects);
            self.tell(Event::Redirected(redirect));
            redirect.apply(to);
            packet.envelope.route.aim(request.class, to)?;
            exchange.tries.start_over();
        }
        exchange.check_status(to, reply.mad.status())?;
        exchange.check_whole(to, reply)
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
        let mut packet = Packet::empty();
        self.compose(&mut packet, request, to, rmpp.as_deref(), data)?;
        let mut exchange = Exchange::open(self, Call::RmppRpc, request, to)?;
        exchange.ask(&mut packet, to, reply)?;
        // All 16 bits: this call has never known directed routes.
        exchange.check_status(to, IB_MAD_STATUS_F.get(&reply.mad) as u16)?;
        let Some(header) = rmpp else { return exchange.check_whole(to, reply) };

        let received = rmpp::Header::parse(&reply.mad);
        if received.has(rmpp::flag::ACTIVE | rmpp::flag::FIRST) && received.version != rmpp::VERSION
        {
            header.flags = received.flags;
            self.tell(Event::BadRmppVersion);
            return Err(Error::Protocol);
        }
        *header = received;
        Ok(())
    }
}

impl<'a, T: Transport> Exchange<'a, T> {
    #[inline(always)]
    fn open(port: &'a Port<T>, call: Call, request: &mut Request, to: &PortId) -> Result<Self> {
        if request.tid == 0 {
            request.tid = tid::for_exchange();
        }
        let patience = port.settings.patience(request.timeout_ms).inspect_err(|&error| {
            port.tell(Event::Failed {
                call,
                to,
                error,
                tries: port.settings.tries(),
                timeout_ms: request.timeout_ms,
            });
        })?;
        let board = &mut port.post.lock().board;
        let mailbox = board.open();
        let tid = board.claim(mailbox, request.class, request.tid);
        Ok(Self {
            port,
            call,
            mailbox,
            has_left: false,
            class: request.class,
            tid,
            timeout_ms: patience.timeout_ms,
            tries: Tries::new(patience),
        })
    }

    #[inline]
    fn ask(&mut self, request: &mut Packet, to: &PortId, reply: &mut Packet) -> Result<()> {
        request.mad.set_tid(self.tid);
        self.port.tell(Event::Asking(request));
        self.make_tries(request, reply).map_err(|error| self.failed(to, error))?;
        self.port.tell(Event::Answered(reply));
        if reply.is_long() { Err(self.failed(to, Error::MoreThanOneMad)) } else { Ok(()) }
    }

    #[inline]
    fn make_tries(&mut self, request: &mut Packet, reply: &mut Packet) -> Result<()> {
        let (post, timeout_ms) = (&self.port.post, self.timeout_ms);
        let mut send = || post.send(request, timeout_ms);
        // The kernel times the try. Our own deadline is a backstop, with slack for many ticks.
        let mut now = post.transport.recently();
        self.tries.next(now, &mut send)?;
        loop {
            let (mut held, arrived) =
                post.receive_and_hold(self.mailbox, reply, now, self.tries.deadline());
            if arrived == Ok(true) && !reply.is_notice() {
                if reply.mad.status() != status::REDIRECT {
                    self.leave(&mut held.board);
                }
                return Ok(());
            }
            drop(held);
            let earlier = self.tries.made();
            now = post.transport.now();
            match arrived {
                Ok(true) => self.tries.on_notice(now, reply.envelope.status, &mut send)?,
                Ok(false) | Err(Error::Interrupted) if now >= self.tries.deadline() => {
                    self.tries.on_deadline(now, &mut send)?
                }
                Ok(false) | Err(Error::Interrupted) => {}
                Err(error) => return Err(error),
            }
            if self.tries.made() > earlier {
                post.counters.count(Counter::Retries);
                self.port.tell(Event::Retrying { earlier, timeout_ms });
            }
        }
    }

    #[inline(always)]
    fn leave(&mut self, board: &mut Switchboard) {
        board.release(Ticket::new(self.class, self.tid));
        board.close(self.mailbox);
        self.has_left = true;
    }

    #[inline]
    fn check_status(&self, to: &PortId, status: u16) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        self.port.counters().count(Counter::ErrorStatuses);
        self.port.tell(Event::Refused { call: self.call, to, status });
        Err(Error::Status(status))
    }

    /// An agent without kernel RMPP gets a table's first segment as if it were the reply.
    #[inline]
    fn check_whole(&self, to: &PortId, reply: &Packet) -> Result<()> {
        match rmpp::Header::of(&reply.mad) {
            Some(header) if header.is_part() => Err(self.failed(to, Error::MoreThanOneMad)),
            _ => Ok(()),
        }
    }

    #[cold]
    fn failed(&self, to: &PortId, error: Error) -> Error {
        if error.is_timeout() {
            self.port.counters().count(Counter::Timeouts);
        }
        let tries = self.tries.made() as i32;
        self.port.tell(Event::Failed {
            call: self.call,
            to,
            error,
            tries,
            timeout_ms: self.timeout_ms,
        });
        error
    }
}

impl<T: Transport> Drop for Exchange<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_left {
            let port = self.port;
            self.leave(&mut port.post.lock().board);
        }
    }
}
