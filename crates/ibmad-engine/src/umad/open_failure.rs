//! Works out why a port cannot be used, and says so in words that tell the user what to do.

use std::ffi::{CStr, OsStr};
use std::fmt;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Refusal;
use super::devices::{self, PortName};
use super::ffi::PortInfo;
use crate::error::Errno;

/// This file exists while the kernel module ib_umad is loaded.
pub(super) const UMAD_IN_SYSFS: &CStr = c"/sys/class/infiniband_mad/abi_version";
const FIRST_DEVICE_FILE: &str = "/dev/infiniband/umad0";

pub enum OpenFailure {
    NoDevice,
    NoSuchPort,
    NoPermission,
    NoDescriptor,
    NoSimulatedDescriptor,
    NoModule,
    NoDeviceFile,
    Ethernet,
    LinkDown,
    NoSubnetManagement,
}

impl OpenFailure {
    /// Returns the likely reason why libibumad failed to find or open the port, if one is known.
    pub fn to_opening(name: &PortName, needs_smi: bool, refusal: Refusal) -> Option<Self> {
        let errno = refusal.error.errno();
        match errno {
            Errno::EACCES | Errno::EPERM => return Some(Self::NoPermission),
            Errno::ENOMEM => return None,
            // Without a free descriptor libibumad cannot read sysfs either, so the checks below
            // would wrongly report that there is no device.
            _ if is_out_of_descriptors() => return Some(Self::NoDescriptor),
            _ => {}
        }
        let lacks_smi =
            || name.pair(false).is_ok_and(|pair| pair.smi.is_none() && pair.gsi.is_some());
        let ports = Ports::meant_by(name);
        Some(match errno {
            _ if ports.infiniband + ports.ethernet == 0 => match devices::all().next() {
                None => Self::NoDevice,
                Some(_) => Self::NoSuchPort,
            },
            _ if needs_smi && lacks_smi() => Self::NoSubnetManagement,
            // libibumad opens a port whose link is down if the program names it, but may pass over
            // such a port when it chooses one itself.
            _ if refusal.code == Errno::ENODEV && ports.are_down() => Self::LinkDown,
            // ibsim needs no kernel module. It refuses an open, without setting `errno`, when the
            // process has too many ports open.
            _ if ports.are_simulated => Self::NoSimulatedDescriptor,
            _ if !Path::new(OsStr::from_bytes(UMAD_IN_SYSFS.to_bytes())).exists() => Self::NoModule,
            Errno::ENOENT if !Path::new(FIRST_DEVICE_FILE).exists() => Self::NoDeviceFile,
            _ if ports.infiniband == 0 => Self::Ethernet,
            _ => return None,
        })
    }

    /// Returns the likely reason why the kernel refused, with this `errno`, to register a client
    /// for subnet management, if one is known.
    pub fn to_subnet_management(name: &PortName, errno: Errno) -> Option<Self> {
        match Ports::meant_by(name) {
            Ports { infiniband: 0, ethernet: 1.., .. } => Some(Self::Ethernet),
            _ => (errno == Errno::EPROTONOSUPPORT).then_some(Self::NoSubnetManagement),
        }
    }
}

fn is_out_of_descriptors() -> bool {
    File::open("/")
        .is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
}

/// How many ports of each kind a port name could refer to.
#[derive(Default)]
struct Ports {
    ethernet: usize,
    infiniband: usize,
    infiniband_down: usize,
    are_simulated: bool,
}

impl Ports {
    /// Counts the port that libibumad chooses for `name`. libibumad passes over Ethernet ports and
    /// disabled links, so it may choose none. Then this counts the ports that it may have passed
    /// over.
    fn meant_by(name: &PortName) -> Self {
        if let Some(chosen) = name.info() {
            return Self::default().with(chosen);
        }
        let number = if name.number == 0 { 1 } else { name.number };
        devices::all()
            .filter(|found| name.device.is_none() || found.device_or("").0 == name.device_or("").0)
            .filter_map(|found| PortName { number, ..found }.info())
            .fold(Self::default(), Self::with)
    }

    fn with(mut self, port: PortInfo) -> Self {
        if port.is_ethernet() {
            self.ethernet += 1;
        } else {
            self.infiniband += 1;
            self.infiniband_down += usize::from(port.is_down());
        }
        self.are_simulated |= port.is_simulated();
        self
    }

    fn are_down(&self) -> bool {
        self.infiniband > 0 && self.infiniband_down == self.infiniband
    }
}

impl fmt::Display for OpenFailure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::NoDevice => {
                "no InfiniBand device was found: load the adapter's driver, such as mlx5_ib"
            }
            Self::NoSuchPort => {
                out.write_str("no such device or port: choose a port of")?;
                return devices::all().enumerate().try_for_each(|(index, port)| {
                    write!(out, "{} {}", if index == 0 { "" } else { "," }, port.device_or(""))
                });
            }
            Self::NoPermission => {
                "no permission on the umad device: run as root, or get read and write access to \
                 /dev/infiniband/umad*"
            }
            Self::NoDescriptor => "too many files are open: close some ports, or raise 'ulimit -n'",
            Self::NoSimulatedDescriptor => "ibsim gives a process only 8 open ports: close some",
            Self::LinkDown => {
                "the link is down: check the cable and the switch's port, or name the device and \
                 the port to open it as it is"
            }
            Self::NoModule => "the kernel module ib_umad is not loaded: run 'modprobe ib_umad'",
            Self::NoDeviceFile => {
                "the port has no device file in /dev/infiniband: check udev, or pass that folder \
                 into the container"
            }
            Self::Ethernet => {
                "the port is Ethernet (RoCE), which has no subnet management: choose a port whose \
                 link layer ibstat shows as InfiniBand"
            }
            Self::NoSubnetManagement => {
                "the port offers no subnet management, as on a virtual function: choose the \
                 physical function or the adapter's SMI device"
            }
        })
    }
}
