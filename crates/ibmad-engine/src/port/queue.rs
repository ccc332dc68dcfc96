//! A queue keeps many requests in flight on one port. A blocking call for a reply of any length,
//! such as `madx_call`, uses a queue with one request.

use super::Port;
use super::driver::Driver;
use crate::address::PortId;
use crate::error::{Error, Result};
use crate::memory::Arc;
use crate::proto::local::{LinkLayer, OMNI_PATH_TABLE_TRIES};
use crate::proto::queue::{Completion, Options, Scheduler};
use crate::proto::transaction::Submission;
use crate::transport::Transport;
use crate::wire::{Agent, BaseVersion, Packet, Request};

pub struct Queue<T: Transport>(Driver<T, Scheduler>);

impl<T: Transport> Queue<T> {
    pub fn open(port: Arc<Port<T>>) -> Result<Self> {
        // Reading the P_Key table may take an SMP. It is done now, so that no submission has to
        // wait for it.
        port.default_pkey_index();
        Driver::open(port, Scheduler::default()).map(Self)
    }

    pub fn port(&self) -> &Port<T> {
        &self.0.port
    }

    pub fn configure(&self, change: impl FnOnce(&mut Options) -> Result<()>) -> Result<()> {
        self.0.with(&mut self.0.enter()?, |scheduler, _| scheduler.configure(change))?
    }

    /// Accepts a request, which then yields exactly one completion. It always gets a TID of its
    /// own.
    pub fn submit(&self, request: &Request, to: &PortId, data: &[u8], tag: u64) -> Result<()> {
        self.accept(self.prepare(request, to, data)?, tag)
    }

    /// Checks a request, and chooses its agent and its P_Key. [`Self::accept`] completes its
    /// timeout and its tries.
    pub(super) fn prepare(
        &self,
        request: &Request,
        to: &PortId,
        data: &[u8],
    ) -> Result<Submission> {
        let (port, class) = (self.port(), request.class);
        let is_omni_path = request.base_version == BaseVersion::OmniPath;
        let agent = port.agent(class);
        // The look-ups may wait, and so come before anything is allocated.
        match is_omni_path {
            true => port.require_omni_path(class)?,
            false if agent == Agent::NONE => return Err(Error::Invalid),
            false => {}
        }
        let default_pkey_index = (to.pkey_index == 0).then(|| port.default_pkey_index());
        let mut submission = Submission::new(request, to, data)?;
        submission.agent = agent;
        submission.route.pkey_index = default_pkey_index.unwrap_or(submission.route.pkey_index);
        submission.is_on_omni_path = port.known_link_layer() == Some(LinkLayer::OmniPath);
        let is_omni_path_table = submission.is_on_omni_path && request.is_for_table();
        if is_omni_path_table && port.settings.tries_if_set().is_none() {
            submission.retry.tries = OMNI_PATH_TABLE_TRIES;
        }
        // The library does RMPP itself in three cases. The kernel takes the header of Omni-Path's
        // Performance Administrator for a shorter one. It drops a segment that opa-fm repeats
        // between two tries. And ibsim silently cuts a message that the kernel would segment
        // (`umad2sim_write`).
        if is_omni_path || is_omni_path_table || submission.is_segmented() {
            submission.agent = port.own_agent(class)?;
        } else {
            submission.kernel_reassembles = port.reassembles(class);
        }
        Ok(submission)
    }

    pub(super) fn accept(&self, mut submission: Submission, tag: u64) -> Result<()> {
        let mut caller = self.0.enter()?;
        self.0.with(&mut caller, |scheduler, _| {
            let (options, own) = (scheduler.options(), submission.retry.timeout_ms);
            let timeout_ms = if own == 0 { options.timeout_ms } else { own };
            let settings = &self.port().settings;
            let tries = match options.tries {
                // A long request with no timeout does not wait without end. Its transfer is
                // repeated as often as `LIBIBMAD_MAX_TRIES` allows.
                _ if submission.is_segmented() && settings.timeout_ms(timeout_ms) < 0 => u32::MAX,
                0 => submission.retry.tries,
                of_queue => of_queue,
            };
            submission.retry = settings.retry(timeout_ms, tries)?;
            scheduler.submit(submission, tag)
        })??;
        // A thread that already waits for replies needs the request sent now. Otherwise it goes out
        // in the next call of `next`, so that destinations take turns from the start.
        if self.0.alert_waiters(&mut caller) {
            caller.read_clock();
            let _ = self.0.flush(&mut caller, &mut Packet::empty());
        }
        Ok(())
    }

    /// Accepts a request that has failed before it could be sent.
    pub(super) fn accept_failed(&self, error: Error, tag: u64) -> Result<()> {
        let mut caller = self.0.enter()?;
        self.0.alert_waiters(&mut caller);
        self.0.with(&mut caller, |scheduler, _| scheduler.submit_failed(error, tag))?
    }

    /// Submits the only request of a queue that serves one blocking call. Unlike [`Self::submit`],
    /// it makes the kernel's refusal of an agent the request's outcome.
    pub fn submit_call(&self, request: &Request, to: &PortId, data: &[u8]) -> Result<()> {
        match self.submit(request, to, data, 0) {
            Err(error @ Error::Device(_)) => self.accept_failed(error, 0),
            submitted => submitted,
        }
    }

    /// Works until a request has ended; see `Driver::next`.
    pub fn next<S>(
        &self,
        timeout_ms: i32,
        prepare: impl Fn() -> Result<S>,
    ) -> Result<(S, Completion)> {
        self.0.next(timeout_ms, prepare)
    }

    pub fn pending(&self) -> Result<usize> {
        self.0.with(&mut self.0.enter()?, |scheduler, _| scheduler.pending())
    }

    /// Ends every unfinished request, and returns how many.
    pub fn cancel(&self) -> Result<usize> {
        let mut caller = self.0.enter()?;
        caller.read_clock();
        self.0.alert_waiters(&mut caller);
        self.0.with(&mut caller, Scheduler::cancel)
    }

    pub fn timeout(&self) -> Result<i32> {
        self.0.timeout()
    }

    /// Closes the queue, and abandons the requests that are pending.
    pub fn close(&self) {
        self.0.close();
    }
}
