//! The real transport: the system's libibumad, reached only through its dynamic symbols so that
//! ibsim and other preloads see every call.

mod agents;
mod buffer;
mod devices;
mod ffi;
mod futex;
mod long;
mod open_failure;

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::time::SystemTime;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::time::ClockId;
use parking_lot::Mutex;

pub use agents::register;
pub use buffer::{BUFFER_SIZE, Buffer};
pub use devices::PortName;
pub use ffi::PortInfo;
pub use open_failure::OpenFailure;

use crate::capture::{Capture, Direction, Endpoint, Limits};
use crate::error::{Errno, Error, Result, errno_from};
use crate::process::{Process, Stateless};
use crate::time::{SECOND, Time};
use crate::transport::{PortAttributes, ThreadId, Transport};
use crate::wire::{Agent, MAD_SIZE, Packet, Registration, UmadHeader};

/// This stands in for the descriptor once the port is closed, or while it is being opened again.
const CLOSED: c_int = -1;
/// The most agents that one descriptor can have (`ib_umad_reg_agent` in Linux's `user_mad.c`).
const MOST_AGENTS: usize = 32;
/// During a flood no read waits. Signal handlers then get their turn after this many reads.
const READS_BETWEEN_SIGNALS: u32 = 64;

/// The descriptor comes first, as in the C library's `struct ibmad_port`, where some programs read
/// it.
#[repr(C)]
pub struct Umad {
    descriptor: AtomicI32,
    /// The name of this very port, even when libibumad would now choose another by default.
    name: PortName,
    /// The registered agents, indexed by their numbers.
    agents: Mutex<Vec<Option<Registration>>>,
    capture: Option<Capture>,
    reads_without_wait: AtomicU32,
    pub process: &'static dyn Process,
}

pub fn init() -> Result<()> {
    if ffi::umad_init() < 0 { Err(Error::Device(Errno::ENODEV)) } else { Ok(()) }
}

/// Has ibsim's preload, if there is one, connect to its simulator now. It does so at the first look
/// at one of libibumad's files.
pub fn start_simulator() {
    let (path, flags) = (open_failure::UMAD_IN_SYSFS, libc::O_RDONLY | libc::O_CLOEXEC);
    // SAFETY: the path is a C string, and only the descriptor that was just opened is closed.
    unsafe {
        if let descriptor @ 0.. = libc::open(path.as_ptr(), flags) {
            libc::close(descriptor);
        }
    }
}

#[inline]
pub fn errno() -> c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() }
}

#[inline]
pub fn set_errno(errno: c_int) {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
}

/// Runs a libibumad call. Its result is often just -EIO or -EPERM, with the cause in `errno`.
#[inline]
fn checked(call: impl FnOnce() -> c_int) -> Result<c_int, Errno> {
    set_errno(0);
    match call() {
        result @ 0.. => Ok(result),
        negated if errno() == 0 => Err(errno_from(-negated)),
        _ => Err(errno_from(errno())),
    }
}

/// Why libibumad could not find or open a port.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    /// The result of libibumad's call, as an `errno`.
    pub code: Errno,
    /// This is what that call left in `errno`, and what a program on the C library sees.
    pub error: Error,
}

impl Refusal {
    pub const NO_DEVICE: Self = Self { code: Errno::ENODEV, error: Error::Device(Errno::EIO) };
    pub const NO_MEMORY: Self = Self { code: Errno::ENOMEM, error: Error::NoMemory };

    fn check(call: impl FnOnce() -> c_int) -> Result<c_int, Self> {
        set_errno(0);
        match (call(), errno()) {
            (result @ 0.., _) => Ok(result),
            (negated, 0) => Err(Self { code: errno_from(-negated), ..Self::NO_DEVICE }),
            (negated, cause) => {
                Err(Self { code: errno_from(-negated), error: Error::Device(errno_from(cause)) })
            }
        }
    }
}

impl Umad {
    pub fn open(name: &PortName) -> Result<Self, Refusal> {
        // SAFETY: the name is null or a C string.
        let descriptor =
            Refusal::check(|| unsafe { ffi::umad_open_port(name.device_pointer(), name.number) })?;
        Ok(Self::with_descriptor(descriptor, name.opened_as(descriptor)))
    }

    /// Stands in for a port that could not be opened. As in the C library, its descriptor is
    /// libibumad's negative result, and every use of it fails.
    pub fn unopened(refusal: Refusal) -> Self {
        Self::with_descriptor(-(refusal.code as c_int), PortName::NONE)
    }

    fn with_descriptor(descriptor: c_int, name: PortName) -> Self {
        Self {
            descriptor: descriptor.into(),
            name,
            agents: Mutex::default(),
            capture: None,
            reads_without_wait: 0.into(),
            process: &Stateless,
        }
    }

    /// Records this port's MADs in the named file, as far as that can be written and up to `size`.
    pub fn capture_to(&mut self, file: &[u8], size: u64) {
        let local = self.name.info().map_or_else(Endpoint::default, |info| {
            let mut gid = [0; 16];
            gid.copy_from_slice([info.gid_prefix, info.guid].map(u64::to_ne_bytes).as_flattened());
            Endpoint { lid: info.base_lid as u16, gid }
        });
        let limits = Limits { size, of_process: file_size_limit };
        self.capture = uninterrupted(|| Capture::open(file, limits, local));
    }

    fn record_arrival(&self, packet: &Packet) {
        if let Some(capture) = self.capture.as_ref().filter(|_| !packet.is_timeout_notice()) {
            uninterrupted(|| capture.record(SystemTime::now(), Direction::Received, packet));
        }
    }

    pub fn name(&self) -> &PortName {
        &self.name
    }

    pub fn descriptor(&self) -> c_int {
        self.descriptor.load(Relaxed)
    }

    /// Closes the descriptor. Every later use of the port fails.
    pub fn close(&self) {
        if let descriptor @ 0.. = self.descriptor.swap(CLOSED, Relaxed) {
            ffi::umad_close_port(descriptor);
        }
    }

    /// # Safety
    /// `umad` is a libibumad buffer with a message of `len` bytes.
    unsafe fn write(
        &self,
        agent: Agent,
        timeout_ms: i32,
        umad: *mut c_void,
        len: usize,
    ) -> Result<()> {
        // SAFETY: libibumad reads the buffer's header and `len` bytes, and writes only the header.
        checked(|| unsafe {
            ffi::umad_send(self.descriptor(), agent.0, umad, len as c_int, timeout_ms, 0)
        })
        .map(drop)
        .map_err(Error::Send)
    }

    /// Runs a system call that waits for up to `timeout_ms`. Unless that is 0, it goes through
    /// [`Process::wait`], so that signal handlers can run.
    fn waiting<R>(&self, timeout_ms: i32, mut system_call: impl FnMut() -> R) -> R {
        let mut result = None;
        if timeout_ms != 0 {
            self.process.wait(&mut || result = Some(system_call()));
        } else if self.reads_without_wait.fetch_add(1, Relaxed) % READS_BETWEEN_SIGNALS
            == READS_BETWEEN_SIGNALS - 1
        {
            self.process.wait(&mut || {});
        }
        result.unwrap_or_else(system_call)
    }

    fn own_name(&self) -> (*const c_char, c_int) {
        (self.name.device_pointer(), self.name.number)
    }
}

/// Runs `work` with thread cancellation switched off. It is for work that passes cancellation
/// points while it holds files or memory.
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    const DISABLE: c_int = 1;
    let (mut before, mut ignored) = (0, 0);
    ffi::pthread_setcancelstate(DISABLE, &mut before);
    let result = work();
    ffi::pthread_setcancelstate(before, &mut ignored);
    result
}

/// Runs work that takes a lock of the whole process. No signal handler runs meanwhile, so none can
/// jump out of the work or call the library.
#[cold]
#[inline(never)]
fn uninterrupted<R>(work: impl FnOnce() -> R) -> R {
    without_cancellation(|| {
        let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let result = work();
        let _ = before.map(|mask| mask.thread_set_mask());
        result
    })
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

fn nothing_or_error(errno: Errno) -> Result<bool> {
    match errno {
        Errno::ETIMEDOUT | Errno::EAGAIN => Ok(false),
        Errno::EINTR => Err(Error::Interrupted),
        _ => Err(Error::Receive(errno)),
    }
}

impl Transport for Umad {
    type Waker = futex::Futex;

    fn register(&self, registration: &Registration) -> Result<Agent> {
        let mut agents = self.agents.lock();
        let room = MOST_AGENTS - agents.len();
        agents.try_reserve_exact(room)?;
        let agent = register(self.descriptor(), registration)?;
        let number = agent.0 as usize;
        if number < MOST_AGENTS {
            let len = agents.len().max(number + 1);
            agents.resize(len, None);
            agents[number] = Some(*registration);
        }
        Ok(agent)
    }

    fn unregister(&self, agent: Agent) {
        let mut agents = self.agents.lock();
        ffi::umad_unregister(self.descriptor(), agent.0);
        agents.get_mut(agent.0 as usize).map(Option::take);
    }

    fn attributes(&self) -> Option<PortAttributes> {
        let ((device, number), mut info) = (self.own_name(), ffi::PortInfo::default());
        // SAFETY: the name is null or a C string. A filled struct has null or `pkey_count` P_Keys
        // at `pkeys`, until it is released.
        without_cancellation(|| unsafe {
            if ffi::umad_get_port(device, number, &mut info) < 0 {
                return None;
            }
            let pkeys = std::ptr::with_exposed_provenance::<u16>(info.pkeys);
            let mut indices = 0..if pkeys.is_null() { 0 } else { info.pkey_count as u16 };
            let attributes = PortAttributes {
                sm_lid: info.sm_lid.try_into().unwrap_or(0),
                sm_sl: info.sm_sl as u8,
                subnet_prefix: u64::from_be(info.gid_prefix),
                is_ethernet: info.is_ethernet(),
                full_pkey_index: indices.clone().find(|&at| *pkeys.add(at.into()) == 0xffff),
                limited_pkey_index: indices.find(|&at| *pkeys.add(at.into()) == 0x7fff),
            };
            ffi::umad_release_port(&mut info);
            Some(attributes)
        })
    }

    fn send(&self, packet: &mut Packet) -> Result<()> {
        // The time is taken first, because another thread may record the reply before this one goes
        // on.
        let when = self.capture.as_ref().map(|_| SystemTime::now());
        if packet.is_long() {
            self.send_long(packet)?;
        } else {
            let (UmadHeader { agent, timeout_ms, .. }, len) = (packet.header, packet.len);
            // SAFETY: `lend` gives a buffer of one MAD, and the message is no longer.
            buffer::lend(packet, move |umad| unsafe { self.write(agent, timeout_ms, umad, len) })?;
        }
        if let Some((capture, when)) = self.capture.as_ref().zip(when) {
            uninterrupted(|| capture.record(when, Direction::Sent, packet));
        }
        Ok(())
    }

    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let (descriptor, mut length) = (self.descriptor(), MAD_SIZE as c_int);
        // The last message is freed before the wait, which may never return.
        (packet.long, packet.stored) = (Vec::new(), None);
        let received = buffer::lend(packet, |umad| {
            self.waiting(timeout_ms, || {
                // SAFETY: `lend` gives a buffer of one MAD.
                checked(|| unsafe { ffi::umad_recv(descriptor, umad, &mut length, timeout_ms) })
            })
        });
        match received {
            Ok(_) => {
                packet.len = (length.max(0) as usize).min(MAD_SIZE);
                packet.mad[packet.len..].fill(0);
                self.record_arrival(packet);
                Ok(true)
            }
            // The buffer has the first MAD (`copy_recv_mad` in Linux's `user_mad.c`).
            Err(Errno::ENOSPC) if length > MAD_SIZE as c_int => {
                packet.len = length as usize;
                Ok(true)
            }
            Err(Errno::EINVAL) => without_cancellation(|| self.receive_large_mad(packet)),
            Err(errno) => nothing_or_error(errno),
        }
    }

    fn receive_shared(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        packet.long = Vec::new();
        let poll = || checked(|| ffi::umad_poll(self.descriptor(), timeout_ms));
        match if timeout_ms == 0 { Ok(0) } else { self.waiting(timeout_ms, poll) } {
            Ok(_) => self.receive(packet, 0),
            Err(errno) => nothing_or_error(errno),
        }
    }

    fn receive_rest(&self, packet: &mut Packet) -> Result<bool> {
        without_cancellation(|| self.receive_long(packet))
    }

    fn is_readable(&self) -> bool {
        ffi::umad_poll(self.descriptor(), 0) == 0
    }

    fn sleep(&self, waker: &Self::Waker, count: u32, timeout_ms: i32) -> Result<()> {
        self.waiting(timeout_ms, || waker.sleep(count, timeout_ms))
    }

    fn now(&self) -> Time {
        read_clock(ClockId::CLOCK_MONOTONIC)
    }

    fn recently(&self) -> Time {
        read_clock(ClockId::CLOCK_MONOTONIC_COARSE)
    }

    fn thread(&self) -> ThreadId {
        // SAFETY: the call has no preconditions.
        ThreadId(unsafe { libc::pthread_self() } as usize)
    }

    fn process(&self) -> &'static dyn Process {
        self.process
    }
}

fn read_clock(clock: ClockId) -> Time {
    clock.now().map_or(Time::AT_ONCE, |now| {
        Time(now.tv_sec() as u64 * SECOND + now.tv_nsec() as u64 / 1000)
    })
}

impl Drop for Umad {
    fn drop(&mut self) {
        without_cancellation(|| {
            self.close();
            self.capture = None;
        });
    }
}
