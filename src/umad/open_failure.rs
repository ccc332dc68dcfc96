//! Why a port cannot be used, in words that say what to do about it.

use std::fmt;
use std::fs::File;
use std::path::Path;

use super::devices::{self, PortName};
use super::ffi::PortInfo;
use crate::error::Errno;

/// It exists while the module is loaded.
const UMAD_IN_SYSFS: &str = "/sys/class/infiniband_mad/abi_version";
const FIRST_DEVICE_FILE: &str = "/dev/infiniband/umad0";

pub enum OpenFailure {
    NoDevice,
    /// With the names of the devices that there are.
    NoSuchPort(String),
    NoPermission,
    NoDescriptor,
    NoModule,
    NoDeviceFile,
    Ethernet,
    NoSubnetManagement,
}

impl OpenFailure {
    /// After libibumad has failed to find or open the port, with this `errno`.
    pub fn to_opening(name: &PortName, needs_smi: bool, errno: Errno) -> Option<Self> {
        if matches!(errno, Errno::EACCES | Errno::EPERM) {
            return Some(Self::NoPermission);
        }
        // libibumad could then not read sysfs either, and would find no device.
        if File::open("/")
            .is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
        {
            return Some(Self::NoDescriptor);
        }
        let lacks_smi =
            || name.pair(false).is_ok_and(|pair| pair.smi.is_none() && pair.gsi.is_some());
        let ports = ports_meant_by(name);
        Some(match errno {
            _ if ports.is_empty() => Self::among(&devices::all()),
            _ if needs_smi && lacks_smi() => Self::NoSubnetManagement,
            _ if !Path::new(UMAD_IN_SYSFS).exists() => Self::NoModule,
            Errno::ENOENT if !Path::new(FIRST_DEVICE_FILE).exists() => Self::NoDeviceFile,
            _ if ports.iter().all(PortInfo::is_ethernet) => Self::Ethernet,
            _ => return None,
        })
    }

    /// After the kernel has refused a client for subnet management, with this `errno`.
    pub fn to_subnet_management(name: &PortName, errno: Errno) -> Option<Self> {
        match ports_meant_by(name).first() {
            Some(port) if port.is_ethernet() => Some(Self::Ethernet),
            _ => (errno == Errno::EPROTONOSUPPORT).then_some(Self::NoSubnetManagement),
        }
    }

    fn among(devices: &[PortName]) -> Self {
        let names = devices.iter().filter_map(|found| found.device.as_ref()?.to_str().ok());
        match devices {
            [] => Self::NoDevice,
            _ => Self::NoSuchPort(names.collect::<Vec<_>>().join(", ")),
        }
    }
}

/// The port that libibumad chooses; or, as it passes over Ethernet, those that it may have passed.
fn ports_meant_by(name: &PortName) -> Vec<PortInfo> {
    if let Some(chosen) = name.info() {
        return vec![chosen];
    }
    let number = if name.number == 0 { 1 } else { name.number };
    devices::all()
        .into_iter()
        .filter(|found| name.device.is_none() || found.device == name.device)
        .filter_map(|found| PortName { number, ..found }.info())
        .collect()
}

impl fmt::Display for OpenFailure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::NoDevice => {
                "no InfiniBand device was found: load the adapter's driver, such as mlx5_ib"
            }
            Self::NoSuchPort(devices) => {
                return write!(out, "no such device or port: choose a port of {devices}");
            }
            Self::NoPermission => {
                "no permission on the umad device: run as root, or get read and write access to \
                 /dev/infiniband/umad*"
            }
            Self::NoDescriptor => "too many files are open: close some ports, or raise 'ulimit -n'",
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
