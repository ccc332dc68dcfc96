//! Many requests in flight on one port.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use ibmad_engine::error::{Errno, Error as EngineError};
use ibmad_engine::proto::queue::{Completion, Options};
use ibmad_engine::umad::Umad;
use rustc_hash::FxHashMap;

use crate::port::{Device, milliseconds};
use crate::{Address, Error, ErrorKind, Port, Reply, Request, Result};

type DeviceQueue = ibmad_engine::port::Queue<Umad>;

/// The limits of a [`Queue`]. Each window may be from 1 to 65,536.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueOptions {
    /// How many requests may be in flight. The default is 128.
    pub window: usize,
    /// How many of them may be SMPs, which have no flow control on the wire. The default is 8.
    pub smp_window: usize,
    /// How many may be in flight to one LID or route. The default is 2, because a switch answers
    /// with one small processor.
    pub per_destination: usize,
    /// Whether the requests that wait for a destination end with [`ErrorKind::Unreachable`] when it
    /// has left all tries of another unanswered. The default is true.
    pub fail_fast: bool,
    /// The timeout of each try. The default is the port's.
    pub timeout: Option<Duration>,
    /// How often a request is sent in all. The default is the port's number.
    pub tries: Option<u32>,
}

impl Default for QueueOptions {
    fn default() -> Self {
        let Options { window, smp_window, per_destination, fails_fast, .. } = Options::default();
        Self {
            window,
            smp_window,
            per_destination,
            fail_fast: fails_fast,
            timeout: None,
            tries: None,
        }
    }
}

impl QueueOptions {
    fn open(&self, device: &Device) -> Result<DeviceQueue> {
        let is_usable = |window| (1..=Options::LARGEST_WINDOW as usize).contains(&window);
        let windows = [self.window, self.smp_window, self.per_destination];
        if !windows.into_iter().all(is_usable) || self.tries == Some(0) {
            let why = "cannot open a queue: a window must be from 1 to 65536, and tries at least 1";
            return Err(Error::new(ErrorKind::Invalid, why));
        }
        let configure = |options: &mut Options| {
            [options.window, options.smp_window, options.per_destination] = windows;
            options.fails_fast = self.fail_fast;
            options.timeout_ms = self.timeout.map_or(0, milliseconds);
            options.tries = self.tries.unwrap_or(0);
            Ok(())
        };
        DeviceQueue::open(device.clone())
            .and_then(|queue| queue.configure(configure).map(|()| queue))
            .map_err(|cause| Error::from_engine("cannot open a queue", None, cause))
    }
}

/// Keeps many requests in flight, and yields each outcome with the tag that its request was given.
///
/// Every request yields exactly one outcome, in the order of completion. Packets move only while
/// the program waits for an outcome. The queue remembers redirects and silent nodes, and asks the
/// live ones first, so keep one queue for all sweeps. Dropping it abandons what is pending.
///
/// ```no_run
/// use ibmad::{NodeDescription, Path, Port, Request};
///
/// let mut queue = Port::open_default()?.queue()?;
/// for lid in 1..=1000 {
///     queue.submit(Request::get::<NodeDescription>(Path::new(lid)), lid);
/// }
/// for (lid, outcome) in queue {
///     match outcome.and_then(|reply| reply.parse()) {
///         Ok(NodeDescription(name)) => println!("{lid} {name:?}"),
///         Err(error) => eprintln!("{error}"),
///     }
/// }
/// # Ok::<(), ibmad::Error>(())
/// ```
pub struct Queue<T> {
    port: Port,
    /// It takes SMPs too, unless they have a device of their own.
    gsi: DeviceQueue,
    separate_smi: Option<DeviceQueue>,
    /// The engine has these requests, and knows each by its serial number, which is the key.
    submitted: FxHashMap<u64, Submitted<T>>,
    /// These requests have failed without an outcome from the engine.
    failed: VecDeque<(T, Error)>,
    next_serial: u64,
    /// Requests with a lower serial number have been cancelled, and must not be sent again.
    first_uncancelled: u64,
}

struct Submitted<T> {
    request: Request,
    tag: T,
    has_grh: bool,
}

impl Port {
    /// Opens a queue with the default limits.
    pub fn queue<T>(&self) -> Result<Queue<T>> {
        self.queue_with(&QueueOptions::default())
    }

    /// Opens a queue.
    pub fn queue_with<T>(&self, options: &QueueOptions) -> Result<Queue<T>> {
        Ok(Queue {
            port: self.clone(),
            gsi: options.open(self.gsi())?,
            separate_smi: self.separate_smi().map(|smi| options.open(smi)).transpose()?,
            submitted: FxHashMap::default(),
            failed: VecDeque::new(),
            next_serial: 0,
            first_uncancelled: 0,
        })
    }
}

impl<T> Queue<T> {
    /// Adds a request, without waiting. One that cannot be sent yields the reason as its outcome.
    pub fn submit(&mut self, request: Request, tag: T) {
        self.start(Submitted { request, tag, has_grh: self.port.requires_grh() });
    }

    /// Waits for the next outcome. Returns none if nothing is pending, or once the deadline has
    /// passed. The requests then stay pending.
    pub fn next_before(&mut self, deadline: Instant) -> Option<(T, Result<Reply>)> {
        self.wait(Some(deadline))
    }

    /// Returns how many outcomes are still to come.
    pub fn pending(&self) -> usize {
        self.submitted.len() + self.failed.len()
    }

    /// Ends every unfinished request, and returns how many there were. Each yields
    /// [`ErrorKind::Cancelled`] at once, and nothing more is sent for it.
    pub fn cancel(&mut self) -> usize {
        self.first_uncancelled = self.next_serial;
        self.separate_smi.iter().chain([&self.gsi]).filter_map(|queue| queue.cancel().ok()).sum()
    }

    fn start(&mut self, submitted: Submitted<T>) {
        let serial = self.next_serial;
        self.next_serial += 1;
        match self.hand_to_engine(&submitted.request, serial, submitted.has_grh) {
            Ok(()) => drop(self.submitted.insert(serial, submitted)),
            Err(error) => self.failed.push_back((submitted.tag, error)),
        }
    }

    fn hand_to_engine(&self, request: &Request, serial: u64, with_grh: bool) -> Result<()> {
        if let Some(flaw) = request.flaw() {
            return Err(Error::new(ErrorKind::Invalid, format_args!("{request}: {flaw}")));
        }
        self.port.prepare_for(request.class)?;
        let smi = self.separate_smi.as_ref().filter(|_| request.class.is_smp());
        let to = request.to.to_engine(self.port.options().pkey_index, with_grh);
        let (headers, mut data) = request.to_engine(self.port.options());
        data.extend(&request.data);
        let queue = smi.unwrap_or(&self.gsi);
        let submit = || queue.submit(&headers, &to, &data, serial);
        let submitted = if request.is_tried_once { with_one_try(queue, submit) } else { submit() };
        submitted.map_err(|cause| Error::from_engine(request, None, cause))
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Option<(T, Result<Reply>)> {
        while self.pending() > 0 {
            let timeout_ms = match deadline {
                Some(deadline) => milliseconds(deadline.checked_duration_since(Instant::now())?),
                None => -1,
            };
            if let Some((tag, error)) = self.failed.pop_front() {
                return Some((tag, Err(error)));
            }
            match self.next_completion(timeout_ms) {
                Ok(completion) => match self.complete(completion) {
                    None => {}
                    outcome => return outcome,
                },
                Err(EngineError::NotYet) => {}
                Err(cause) => self.fail_all(cause),
            }
        }
        None
    }

    fn next_completion(&self, timeout_ms: i32) -> Result<Completion, EngineError> {
        let next = |queue: &DeviceQueue, timeout_ms| {
            queue.next(timeout_ms, || Ok(())).map(|((), completion)| completion)
        };
        let is_busy = |queue: &DeviceQueue| queue.pending().is_ok_and(|count| count > 0);
        match &self.separate_smi {
            // A thread can wait on only one device, so the two take turns of a millisecond.
            Some(smi) if is_busy(smi) && is_busy(&self.gsi) => {
                next(&self.gsi, 0).or_else(|_| next(smi, 1))
            }
            Some(smi) if is_busy(smi) => next(smi, timeout_ms),
            _ => next(&self.gsi, timeout_ms),
        }
    }

    /// Returns none if the request has been sent again, or has been given up already.
    fn complete(&mut self, completion: Completion) -> Option<(T, Result<Reply>)> {
        let serial = completion.tag;
        let Submitted { request, tag, has_grh } = self.submitted.remove(&serial)?;
        let has_gid = matches!(request.to, Address::Lid(path) if path.gid.is_some());
        // This error is all that tells a program that its port requires a GRH
        // (`rdma_check_ah_attr` in Linux's `verbs.c`).
        let is_refused = matches!(completion.outcome, Err(EngineError::Send(Errno::EINVAL)));
        let wants_grh = is_refused && !request.class.is_smp();
        let error = match completion.outcome {
            Ok(reply) => {
                if has_grh {
                    self.port.note_that_grh_is_required();
                }
                return Some((tag, Ok(Reply::from_engine(reply, &request))));
            }
            Err(_) if wants_grh && !has_gid => {
                let why =
                    "the port refused it, and may require a GRH, for which the path needs a GID";
                Error::new(ErrorKind::Device, format_args!("{request}: {why}"))
            }
            Err(_) if wants_grh && serial < self.first_uncancelled => {
                Error::from_engine(&request, None, EngineError::Closed)
            }
            Err(_) if wants_grh && !has_grh => {
                self.start(Submitted { request, tag, has_grh: true });
                return None;
            }
            Err(cause) => Error::from_engine(&request, Some(request.class), cause),
        };
        Some((tag, Err(error)))
    }

    /// Gives up on the engine's outcomes, which it cannot deliver, as when memory has run out.
    fn fail_all(&mut self, cause: EngineError) {
        self.cancel();
        let fail = |it: Submitted<T>| (it.tag, Error::from_engine(it.request, None, cause));
        self.failed.extend(self.submitted.drain().map(|(_, submitted)| fail(submitted)));
    }
}

/// The engine gives a request the number of tries that its queue has while it is submitted.
fn with_one_try(
    queue: &DeviceQueue,
    submit: impl FnOnce() -> Result<(), EngineError>,
) -> Result<(), EngineError> {
    let mut tries = 1;
    let mut swap_tries = || {
        queue.configure(|options| {
            std::mem::swap(&mut options.tries, &mut tries);
            Ok(())
        })
    };
    swap_tries()?;
    submit().and(swap_tries())
}

/// Waits for each outcome without a deadline. After the end, more requests may be submitted.
impl<T> Iterator for Queue<T> {
    type Item = (T, Result<Reply>);

    fn next(&mut self) -> Option<Self::Item> {
        self.wait(None)
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Queue")
            .field("port", &self.port)
            .field("pending", &self.pending())
            .finish()
    }
}
