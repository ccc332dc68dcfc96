//! The real transport: the system's libibumad, reached only through its dynamic symbols so that
//! ibsim and other preloads see every call.

mod bell;
mod buffer;
mod devices;
mod ffi;
mod open_failure;

use std::ffi::{OsStr, c_int};
use std::time::SystemTime;

pub use buffer::{BUFFER_SIZE, Buffer};
pub use devices::PortName;
pub use open_failure::OpenFailure;

use crate::address::{PortId, is_unicast};
use crate::capture::{Capture, Direction, Endpoint};
use crate::error::{Errno, Error, Result, errno_from};
use crate::time::Time;
use crate::transport::{Registration, Transport};
use crate::wire::{Agent, MAD_SIZE, Packet};

pub struct Umad {
    descriptor: c_int,
    name: PortName,
    capture: Option<Capture>,
}

pub fn init() -> Result<()> {
    if ffi::umad_init() < 0 { Err(Error::Device(Errno::ENODEV)) } else { Ok(()) }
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
    match (call(), errno()) {
        (result @ 0.., _) => Ok(result),
        (negated, 0) => Err(errno_from(-negated)),
        (_, cause) => Err(errno_from(cause)),
    }
}

/// Why libibumad could not find or open a port.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    /// Its result, as an `errno`.
    pub code: Errno,
    /// What it left in `errno`, which is what programs have always seen.
    pub error: Error,
}

impl Refusal {
    pub const NO_DEVICE: Self = Self { code: Errno::ENODEV, error: Error::Device(Errno::EIO) };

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

/// Registers an agent on any libibumad descriptor.
pub fn register(descriptor: c_int, registration: &Registration) -> Result<Agent> {
    let &Registration { class, rmpp_version, serves } = registration;
    let mut methods = serves.map(|served| served.methods);
    let agent = checked(|| match serves {
        Some(served) if class.is_vendor_range2() => {
            let [_, mut oui @ ..] = served.oui.to_be_bytes();
            ffi::umad_register_oui(
                descriptor,
                class.0.into(),
                rmpp_version,
                &mut oui,
                methods.as_mut(),
            )
        }
        _ => ffi::umad_register(
            descriptor,
            class.0.into(),
            class.version().into(),
            rmpp_version,
            methods.as_mut(),
        ),
    });
    agent.map(Agent).map_err(Error::Device)
}

impl Umad {
    pub fn open(name: &PortName) -> Result<Self, Refusal> {
        // SAFETY: the name is null or a C string.
        Refusal::check(|| unsafe { ffi::umad_open_port(name.device_pointer(), name.number) })
            .map(|descriptor| Self { descriptor, name: name.clone(), capture: None })
    }

    /// Records this port's MADs in the named file, as far as that can be written.
    pub fn capture_to(&mut self, file: &OsStr) {
        let local = self.name.info().map_or_else(Endpoint::default, |info| {
            let mut gid = [0; 16];
            gid.copy_from_slice([info.gid_prefix, info.guid].map(u64::to_ne_bytes).as_flattened());
            Endpoint { lid: info.base_lid as u16, gid }
        });
        self.capture = Capture::open(file, file_size_limit, local);
    }

    #[inline(always)]
    fn record_arrival(&self, packet: &Packet) {
        if let Some(capture) = self.capture.as_ref().filter(|_| !packet.is_notice()) {
            capture.record(SystemTime::now(), Direction::Received, packet);
        }
    }

    pub fn descriptor(&self) -> c_int {
        self.descriptor
    }

    /// Reads the message that did not fit one MAD. Until that is done it blocks all others.
    #[cold]
    fn receive_long(&self, packet: &mut Packet, mut length: c_int) -> Result<bool> {
        let size = buffer::FULL_ENVELOPE + length.max(MAD_SIZE as c_int) as usize;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size)?;
        bytes.resize(size, 0u8);
        let start = bytes.as_mut_ptr();
        // SAFETY: the buffer holds an envelope and `length` bytes, and at least one MAD.
        let (received, buffer) = unsafe {
            (
                checked(|| ffi::umad_recv(self.descriptor, start.cast(), &mut length, 0)),
                Buffer::at(start.cast()),
            )
        };
        if let Err(errno) = received {
            return nothing_or_error(errno);
        }
        *packet = Packet { len: length as usize, ..buffer.packet() };
        if packet.is_long() {
            bytes.drain(..buffer.mad().addr() - start.addr());
            bytes.truncate(packet.len);
            packet.long = bytes;
        }
        self.record_arrival(packet);
        Ok(true)
    }
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

fn nothing_or_error(errno: Errno) -> Result<bool> {
    match errno {
        // ENOSPC: the program read the long message itself, and another has taken its place.
        Errno::ETIMEDOUT | Errno::EAGAIN | Errno::ENOSPC => Ok(false),
        Errno::EINTR => Err(Error::Interrupted),
        _ => Err(Error::Receive(errno)),
    }
}

impl Transport for Umad {
    type Bell = bell::Futex;

    fn register(&self, registration: &Registration) -> Result<Agent> {
        register(self.descriptor, registration)
    }

    fn unregister(&self, agent: Agent) {
        ffi::umad_unregister(self.descriptor, agent.0);
    }

    fn subnet_manager(&self) -> Option<PortId> {
        let info = self.name.info().filter(|info| is_unicast(info.sm_lid.into()))?;
        Some(PortId { sl: info.sm_sl as u8, ..PortId::at(info.sm_lid as u16) })
    }

    #[inline]
    fn send(&self, packet: &mut Packet, timeout_ms: i32) -> Result<()> {
        let agent = packet.envelope.agent.0;
        // Taken first, because another thread may record the reply before this one goes on.
        let when = self.capture.as_ref().map(|_| SystemTime::now());
        let sent = buffer::lend(packet, |umad| {
            // SAFETY: `lend` gives a buffer of one MAD.
            checked(|| unsafe {
                ffi::umad_send(self.descriptor, agent, umad, MAD_SIZE as c_int, timeout_ms, 0)
            })
        });
        sent.map_err(Error::Send)?;
        if let Some((capture, when)) = self.capture.as_ref().zip(when) {
            capture.record(when, Direction::Sent, packet);
        }
        Ok(())
    }

    #[inline]
    fn receive(&self, packet: &mut Packet, timeout_ms: i32) -> Result<bool> {
        let mut length = MAD_SIZE as c_int;
        let received = buffer::lend(packet, |umad| {
            // SAFETY: `lend` gives a buffer of one MAD.
            checked(|| unsafe { ffi::umad_recv(self.descriptor, umad, &mut length, timeout_ms) })
        });
        match received {
            Ok(_) => {
                packet.len = (length.max(0) as usize).min(MAD_SIZE);
                (packet.long, packet.stored) = (Vec::new(), None);
                if packet.len < MAD_SIZE {
                    packet.mad[packet.len..].fill(0);
                }
                self.record_arrival(packet);
                Ok(true)
            }
            Err(Errno::ENOSPC) => self.receive_long(packet, length),
            Err(errno) => nothing_or_error(errno),
        }
    }

    #[inline]
    fn now(&self) -> Time {
        read_clock(libc::CLOCK_MONOTONIC)
    }

    #[inline]
    fn recently(&self) -> Time {
        read_clock(libc::CLOCK_MONOTONIC_COARSE)
    }
}

#[inline]
fn read_clock(clock: libc::clockid_t) -> Time {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut now) };
    Time(now.tv_sec as u64 * 1_000_000 + now.tv_nsec as u64 / 1000)
}

impl Drop for Umad {
    fn drop(&mut self) {
        ffi::umad_close_port(self.descriptor);
    }
}
