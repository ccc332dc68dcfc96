//! Finds devices and their ports. This asks libibumad rather than sysfs, because ibsim fakes sysfs
//! only for libibumad.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, fstat, major, minor};
use nix::unistd::read;

use super::{Refusal, ffi};
use crate::memory::try_filled;
use crate::text::{Line, Lossy};

/// A device name that does not fit this size is cut. It is then still too long to be that of any
/// device (`IB_DEVICE_NAME_MAX` in Linux).
const DEVICE_NAME_SIZE: usize = 80;
/// A device's name, with its terminator.
type DeviceName = [u8; DEVICE_NAME_SIZE];

fn device_name(name: &CStr) -> DeviceName {
    let mut copy = [0; DEVICE_NAME_SIZE];
    let [letters @ .., _terminator] = &mut copy;
    letters.iter_mut().zip(name.to_bytes()).for_each(|(letter, &byte)| *letter = byte);
    copy
}

/// A port as the program names it. With no device, or with the number 0, libibumad chooses that
/// part.
#[derive(Clone)]
pub struct PortName {
    pub device: Option<DeviceName>,
    pub number: i32,
}

/// The ports that carry subnet management and general services, which some adapters split.
pub struct Pair {
    pub smi: Option<PortName>,
    pub gsi: Option<PortName>,
}

/// Looks up libibumad's function for SMI/GSI pairs at run time, so that one binary serves old and
/// new libibumad. Threads that come at once each look it up, so that none waits for another.
fn pair_lookup() -> Option<ffi::FindPair> {
    const UNKNOWN: *mut c_void = std::ptr::dangling_mut();
    static SYMBOL: AtomicPtr<c_void> = AtomicPtr::new(UNKNOWN);
    // SAFETY: the name is a C string, and the symbol, if there is one, has this type.
    unsafe {
        if SYMBOL.load(Relaxed) == UNKNOWN {
            let name = c"umad_get_smi_gsi_pair_by_ca_name";
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            if symbol.is_null() {
                // The program's next dlerror() must not report our miss.
                libc::dlerror();
            }
            SYMBOL.store(symbol, Relaxed);
        }
        std::mem::transmute(SYMBOL.load(Relaxed))
    }
}

/// Returns the name of one port of every device.
pub(super) fn all() -> impl Iterator<Item = PortName> {
    // The names are on the heap, because a small thread has no stack for them. Without memory no
    // device is listed, and libibumad would find none either.
    let mut names = try_filled([0; ffi::NAME_SIZE], 64).unwrap_or_default();
    let count = match names.len() {
        0 => 0,
        // SAFETY: there is room for this many names.
        room => unsafe { ffi::umad_get_cas_names(names.as_mut_ptr(), room as i32) },
    };
    // Where there is no device, libibumad makes up a name. A switch has only port 0.
    names.into_iter().take(count.max(0) as usize).filter_map(|name| {
        (0..=1)
            .filter_map(|number| PortName::found(&name, number))
            .find(|port| port.info().is_some())
    })
}

impl fmt::Display for PortName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.device_or("(null)"), self.number)
    }
}

impl PortName {
    /// This name refers to no port.
    pub const NONE: Self = Self { device: Some([0; DEVICE_NAME_SIZE]), number: 0 };

    pub fn new(device: Option<&CStr>, number: i32) -> Self {
        Self { device: device.map(device_name), number }
    }

    fn found(device: &[u8], number: i32) -> Option<Self> {
        let device = CStr::from_bytes_until_nul(device).ok().filter(|device| !device.is_empty())?;
        Some(Self::new(Some(device), number))
    }

    pub fn device_or<'a>(&'a self, none: &'a str) -> Lossy<'a> {
        Lossy(self.device().map_or(none.as_bytes(), CStr::to_bytes))
    }

    pub(super) fn device_pointer(&self) -> *const c_char {
        self.device().map_or(std::ptr::null(), CStr::as_ptr)
    }

    fn device(&self) -> Option<&CStr> {
        CStr::from_bytes_until_nul(self.device.as_ref()?).ok()
    }

    /// Returns the name of the port that libibumad has opened under this name. Having libibumad
    /// choose again takes hundreds of system calls, so that is the last resort.
    pub(super) fn opened_as(&self, descriptor: c_int) -> Self {
        if self.device.is_some() && self.number != 0 {
            return self.clone();
        }
        let found = Self::of_device_file(descriptor).or_else(|| self.of_only_device());
        found.or_else(|| self.chosen()).unwrap_or_else(|| self.clone())
    }

    /// Asks the kernel which port a descriptor is for (`sysfs-class-infiniband` in Linux's ABI
    /// documents). A simulator's descriptor is no device file.
    fn of_device_file(descriptor: c_int) -> Option<Self> {
        // SAFETY: the descriptor has just been opened, and only its number is passed on.
        let status = fstat(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok()?;
        if status.st_mode & libc::S_IFMT != libc::S_IFCHR {
            return None;
        }
        let read_line = |file: &str| {
            let (major, minor) = (major(status.st_rdev), minor(status.st_rdev));
            let path =
                Line::<64>::new(|text| _ = write!(text, "/sys/dev/char/{major}:{minor}/{file}"));
            // SAFETY: a `Line` is terminated, and this one outlives the path.
            let path = unsafe { CStr::from_ptr(path.as_ptr()) };
            let file = open(path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
            let mut line = [0; DEVICE_NAME_SIZE];
            let len = read(file, &mut line).ok()?.checked_sub(1)?;
            line[len] = 0;
            Some((line, len))
        };
        let ((device, _), (number, digits)) = (read_line("ibdev")?, read_line("port")?);
        Self::found(&device, std::str::from_utf8(&number[..digits]).ok()?.parse().ok()?)
    }

    /// Returns the host's only device, if it has just one. This serves under a simulator, where
    /// libibumad then has nothing else to choose.
    fn of_only_device(&self) -> Option<Self> {
        let mut names = [[0; ffi::NAME_SIZE]; 2];
        // SAFETY: there is room for two names.
        let count = unsafe { ffi::umad_get_cas_names(names.as_mut_ptr(), 2) };
        Self::found(&names[0], self.number).filter(|_| count == 1)
    }

    /// Returns this name, completed with the device and the number that libibumad would choose.
    pub(super) fn chosen(&self) -> Option<Self> {
        self.info().and_then(|info| Self::found(&info.device, info.number))
    }

    pub fn info(&self) -> Option<ffi::PortInfo> {
        let mut info = ffi::PortInfo::default();
        // SAFETY: the name is null or a C string, and only a filled struct is released.
        unsafe {
            if ffi::umad_get_port(self.device_pointer(), self.number, &mut info) < 0 {
                return None;
            }
            ffi::umad_release_port(&mut info);
        }
        Some(info)
    }

    pub fn pair(&self, needs_smi: bool) -> Result<Pair, Refusal> {
        let Some(find_pair) = pair_lookup() else {
            // If libibumad cannot describe the port, opening it gives the reason.
            let port = self.chosen().unwrap_or_else(|| self.clone());
            return Ok(Pair { smi: Some(port.clone()), gsi: Some(port) });
        };
        let number = u8::try_from(self.number).map_err(|_| Refusal::NO_DEVICE)?;
        let mut pair = ffi::CaPair::default();
        // SAFETY: the name is null or a C string.
        Refusal::check(|| unsafe {
            find_pair(self.device_pointer(), number, &mut pair, needs_smi.into())
        })?;
        Ok(Pair {
            smi: Self::found(&pair.smi_name, pair.smi_port as i32),
            gsi: Self::found(&pair.gsi_name, pair.gsi_port as i32),
        })
    }
}
