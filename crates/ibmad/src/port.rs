//! An open port of a local adapter, and its blocking calls.

use std::ffi::CString;
use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ibmad_engine::counter::Counter;
use ibmad_engine::error::{Errno, Error as EngineError};
use ibmad_engine::memory::{self, try_arc};
use ibmad_engine::proto::sa_table::SubnetManager;
use ibmad_engine::umad::{self, OpenFailure, PortName, Refusal, Umad};
use ibmad_engine::wire::{Agent, Class, Registration};

use crate::address::{gid, unicast};
use crate::{
    Address, Attribute, Error, ErrorKind, Path, PhysicalState, PortInfo, PortState, Reply, Request,
    Result, Route,
};

/// One open umad device with the engine's state for it.
pub(crate) type Device = memory::Arc<ibmad_engine::port::Port<Umad>>;

/// Which port to open, and the settings for its requests.
///
/// ```no_run
/// let mut options = ibmad::PortOptions::default();
/// options.device = Some("mlx5_0".into());
/// options.timeout = std::time::Duration::from_millis(200);
/// let port = ibmad::Port::open(&options)?;
/// # Ok::<(), ibmad::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct PortOptions {
    /// The adapter, as `ibstat` names it. By default libibumad chooses one with an active port.
    pub device: Option<String>,
    /// The port's number. By default libibumad chooses.
    pub number: Option<u8>,
    /// The timeout of each try, which is rounded up to milliseconds. The default is a second.
    pub timeout: Duration,
    /// How often a request is sent in all. The default is 3.
    pub tries: u32,
    /// The M_Key that SMPs carry. The default is 0.
    pub m_key: u64,
    /// The SM_Key that SA queries carry. With the default of 0, the SA shows only the ports that
    /// share a partition with this one.
    pub sm_key: u64,
    /// The partition of all requests but SMPs, as an index into the port's P_Key table. The
    /// default is 0.
    pub pkey_index: u16,
}

impl Default for PortOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(1);
        Self { device: None, number: None, timeout, tries: 3, m_key: 0, sm_key: 0, pkey_index: 0 }
    }
}

/// The keys are left out, because programs write this text to their logs.
impl fmt::Debug for PortOptions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("PortOptions")
            .field("device", &self.device)
            .field("number", &self.number)
            .field("timeout", &self.timeout)
            .field("tries", &self.tries)
            .field("pkey_index", &self.pkey_index)
            .finish_non_exhaustive()
    }
}

/// What the kernel knows of the local port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortStatus {
    /// The port's GUID.
    pub guid: u64,
    /// The port's first GID.
    pub gid: Ipv6Addr,
    /// The port's first LID, if a subnet manager has given it one.
    pub lid: Option<u16>,
    /// The logical state.
    pub state: PortState,
    /// The physical state.
    pub physical_state: PhysicalState,
}

/// What a [`Port`] has counted since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The MADs that were sent.
    pub sent: u64,
    /// The messages that were received.
    pub received: u64,
    /// The tries after a request's first.
    pub retries: u64,
    /// The requests that ended without an answer.
    pub timeouts: u64,
}

/// An open port of a local adapter.
///
/// Any number of threads may use it at once. A clone is the same port, which closes when the last
/// clone, queue and server is dropped. Where an adapter has one device for subnet management (SMI)
/// and another for the other classes (GSI), the port opens both.
#[derive(Clone, Debug)]
pub struct Port(Arc<Shared>);

// No code of the program runs while the port's locks are held, so its panics cannot leave the port
// half changed.
impl UnwindSafe for Port {}
impl RefUnwindSafe for Port {}

struct Shared {
    gsi: Device,
    /// This is a clone of `gsi` unless `is_split`. The error says why the port has no SMI.
    smi: Result<Device>,
    is_split: bool,
    device_name: String,
    options: PortOptions,
    /// The lock keeps two threads from registering the same class.
    registering: Mutex<()>,
    requires_grh: AtomicBool,
}

impl fmt::Debug for Shared {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.gsi.transport().name())
    }
}

impl Port {
    /// Opens the port that libibumad chooses, with the default settings.
    pub fn open_default() -> Result<Self> {
        Self::open(&PortOptions::default())
    }

    /// Opens a port. One that cannot send SMPs, such as a virtual function, opens too.
    pub fn open(options: &PortOptions) -> Result<Self> {
        let invalid = |why| Error::new(ErrorKind::Invalid, format!("cannot open a port: {why}"));
        if options.tries == 0 {
            return Err(invalid("the number of tries is 0"));
        }
        let device = options.device.as_deref().map(|name| CString::new(name.trim())).transpose();
        let device = device.map_err(|_| invalid("the device's name contains a NUL"))?;
        let wanted = PortName::new(device.as_deref(), options.number.unwrap_or(0).into());
        umad::init()
            .map_err(|error| cannot_open(&wanted, Refusal { code: error.errno(), error }))?;

        // libibumad finds no pair for a port whose link is down, but it opens such a port by name.
        let (smi_name, gsi_name) = match wanted.pair(false).map(|pair| (pair.smi, pair.gsi)) {
            Ok((smi, Some(gsi))) => (smi, gsi),
            _ => (Some(wanted.clone()), wanted),
        };
        let gsi = open_device(&gsi_name, options)?;
        let is_split = smi_name.as_ref().is_some_and(|smi| smi.to_string() != gsi_name.to_string());
        let smi = match &smi_name {
            None => Err(no_subnet_management(OpenFailure::NoSubnetManagement)),
            Some(name) if is_split => open_device(name, options).map_err(no_subnet_management),
            Some(_) => Ok(gsi.clone()),
        };
        Ok(Self(Arc::new(Shared {
            device_name: gsi.transport().name().device_or("").to_string(),
            smi: smi.and_then(register_for_smps),
            gsi,
            is_split,
            options: options.clone(),
            registering: Mutex::new(()),
            requires_grh: AtomicBool::new(false),
        })))
    }

    /// Returns the adapter's name. Of a pair of devices, it is that of the GSI.
    pub fn device(&self) -> &str {
        &self.0.device_name
    }

    /// Returns the port's number.
    pub fn number(&self) -> u8 {
        self.0.gsi.transport().name().number as u8
    }

    /// Says whether the port can send SMPs. A firewall or an M_Key may still keep them unanswered.
    pub fn can_send_smps(&self) -> bool {
        self.0.smi.is_ok()
    }

    /// Reads the port's state from the kernel, and sends nothing.
    pub fn status(&self) -> Result<PortStatus> {
        let info = self.kernel_info()?;
        Ok(PortStatus {
            guid: u64::from_be(info.guid),
            gid: gid(u64::from_be(info.gid_prefix), u64::from_be(info.guid)),
            lid: info.base_lid.try_into().ok().and_then(unicast),
            state: PortState::from_code(info.state),
            physical_state: PhysicalState::from_code(info.physical_state),
        })
    }

    /// Returns what the port has counted, over all its queues and servers.
    pub fn statistics(&self) -> Statistics {
        let count = |counter: Counter| {
            let devices = [Some(&self.0.gsi), self.separate_smi()].into_iter().flatten();
            devices.filter_map(|device| device.counters().get(counter as usize)).sum()
        };
        Statistics {
            sent: count(Counter::Sent),
            received: count(Counter::Received),
            retries: count(Counter::Retries),
            timeouts: count(Counter::Timeouts),
        }
    }

    /// Returns the path to the current subnet manager, where the SA answers.
    ///
    /// Each call reads the port's files in sysfs, so keep the result for a batch of requests.
    pub fn subnet_manager(&self) -> Result<Path> {
        let kernel = self.kernel_info()?;
        let lid = kernel.sm_lid.try_into().unwrap_or(0);
        let mut found =
            SubnetManager::new(lid, kernel.sm_sl as u8, u64::from_be(kernel.gid_prefix));
        // Under ibsim only the port itself knows its subnet manager.
        if found.is_none() && self.can_send_smps() {
            let own: PortInfo = self.get(&Route::local().into())?;
            found = SubnetManager::new(own.sm_lid.unwrap_or(0), own.sm_sl, own.subnet_prefix);
        }
        let found = found
            .ok_or_else(|| Error::from_engine(self.name(), None, EngineError::NoSubnetManager))?;
        let address = found.address();
        Ok(Path { lid: address.lid as u16, sl: address.sl, gid: Some(found.gid().into()) })
    }

    /// Sends a request and waits for its whole reply. It retries, and follows redirects.
    pub fn call(&self, request: Request) -> Result<Reply> {
        let mut queue = self.queue()?;
        queue.submit(request, ());
        queue.next().expect("a request yields exactly one outcome").1
    }

    /// Reads an attribute, with a modifier of 0. [`Request::get`] allows another.
    pub fn get<A: Attribute>(&self, to: &Address) -> Result<A> {
        self.call(Request::get::<A>(to.clone()))?.parse()
    }

    pub(crate) fn name(&self) -> impl Display {
        format!("{} port {}", self.device(), self.number())
    }

    pub(crate) fn options(&self) -> &PortOptions {
        &self.0.options
    }

    pub(crate) fn gsi(&self) -> &Device {
        &self.0.gsi
    }

    pub(crate) fn separate_smi(&self) -> Option<&Device> {
        self.0.smi.as_ref().ok().filter(|_| self.0.is_split)
    }

    pub(crate) fn device_for(&self, class: Class) -> Result<&Device> {
        if class.is_smp() { self.0.smi.as_ref().map_err(Error::clone) } else { Ok(&self.0.gsi) }
    }

    /// Registers a client for the class with the kernel, unless there is one.
    pub(crate) fn prepare_for(&self, class: Class) -> Result<()> {
        let device = self.device_for(class)?;
        let _one_at_a_time = self.0.registering.lock().unwrap_or_else(PoisonError::into_inner);
        if device.agent(class) != Agent::NONE {
            return Ok(());
        }
        register(device, class).map_err(|cause| {
            let what = format!("cannot use class {:#04x} on {}", class.0, self.name());
            // Registering fails with EPIPE once the device is removed (`ib_umad_reg_agent` in
            // Linux).
            match cause.errno() {
                Errno::EPIPE => Error::from_engine(what, None, EngineError::Send(Errno::ENODEV)),
                _ => Error::from_engine(what, None, cause),
            }
        })
    }

    pub(crate) fn requires_grh(&self) -> bool {
        self.0.requires_grh.load(Relaxed)
    }

    pub(crate) fn note_that_grh_is_required(&self) {
        self.0.requires_grh.store(true, Relaxed);
    }

    fn kernel_info(&self) -> Result<umad::PortInfo> {
        let gone = || Error::from_engine(self.name(), None, EngineError::Receive(Errno::ENODEV));
        self.0.gsi.transport().name().info().ok_or_else(gone)
    }
}

/// Converts to the engine's unit. The result is never 0, which there means "no value".
pub(crate) fn milliseconds(timeout: Duration) -> i32 {
    timeout.as_nanos().div_ceil(1_000_000).clamp(1, i32::MAX as u128) as i32
}

fn open_device(name: &PortName, options: &PortOptions) -> Result<Device> {
    let umad = Umad::open(name).map_err(|refusal| cannot_open(name, refusal))?;
    let device = ibmad_engine::port::Port::new(umad, |_| {}).and_then(try_arc);
    let device = device.map_err(|cause| Error::from_engine("cannot open a port", None, cause))?;
    device.settings.timeout_ms.store(milliseconds(options.timeout), Relaxed);
    device.settings.tries.store(options.tries.try_into().unwrap_or(i32::MAX), Relaxed);
    device.settings.m_key.store(options.m_key, Relaxed);
    Ok(device)
}

fn cannot_open(name: &PortName, refusal: Refusal) -> Error {
    let why = OpenFailure::to_opening(name, false, refusal)
        .map_or_else(|| refusal.error.errno().desc().into(), |failure| failure.to_string());
    let port = if name.number == 0 { "a port".into() } else { format!("port {}", name.number) };
    let device = name.device_or("any adapter");
    Error::new(ErrorKind::Device, format!("cannot open {port} of {device}: {why}"))
}

fn register(device: &Device, class: Class) -> Result<(), EngineError> {
    device.register(&Registration::client(class, class.usual_rmpp_version())).map(drop)
}

fn register_for_smps(device: Device) -> Result<Device> {
    let registered =
        register(&device, Class::SMP).and_then(|()| register(&device, Class::DIRECTED_SMP));
    let Err(errno) = registered.map_err(EngineError::errno) else { return Ok(device) };
    Err(match OpenFailure::to_subnet_management(device.transport().name(), errno) {
        Some(failure) => no_subnet_management(failure),
        None => no_subnet_management(errno.desc()),
    })
}

fn no_subnet_management(why: impl Display) -> Error {
    Error::new(ErrorKind::NoSubnetManagement, format!("cannot send SMPs: {why}"))
}
