//! Finding devices. Even sysfs is read through libibumad, because ibsim fakes it only there.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use super::{Refusal, ffi};

/// A port as the program names it: none and 0 let libibumad choose.
#[derive(Clone, Debug)]
pub struct PortName {
    pub device: Option<CString>,
    pub number: i32,
}

/// The ports that carry subnet management and general services, which some adapters split.
pub struct Pair {
    pub smi: Option<PortName>,
    pub gsi: Option<PortName>,
}

/// Looked up at run time, so that one binary serves old and new libibumad.
static FIND_PAIR: LazyLock<Option<ffi::FindPair>> = LazyLock::new(|| {
    // SAFETY: the name is a C string, and the symbol, if there is one, has this type.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"umad_get_smi_gsi_pair_by_ca_name".as_ptr());
        if symbol.is_null() {
            // The program's next dlerror() must not report our miss.
            libc::dlerror();
        }
        std::mem::transmute(symbol)
    }
});

/// Every device, each with a port that it has.
pub(super) fn all() -> Vec<PortName> {
    let mut names = [[0; ffi::NAME_SIZE]; 64];
    // SAFETY: there is room for this many names.
    let count = unsafe { ffi::umad_get_cas_names(names.as_mut_ptr(), names.len() as i32) };
    // Where there is no device, libibumad makes up a name. A switch has only port 0.
    let existing = |name: &[u8; ffi::NAME_SIZE]| {
        (0..=1)
            .filter_map(|number| PortName::found(name, number))
            .find(|port| port.info().is_some())
    };
    names.iter().take(count.max(0) as usize).filter_map(existing).collect()
}

impl PortName {
    fn found(device: &[u8], number: i32) -> Option<Self> {
        let device = CStr::from_bytes_until_nul(device).ok().filter(|device| !device.is_empty())?;
        Some(Self { device: Some(device.into()), number })
    }

    pub(super) fn device_pointer(&self) -> *const std::ffi::c_char {
        self.device.as_deref().map_or(std::ptr::null(), CStr::as_ptr)
    }

    pub(super) fn info(&self) -> Option<ffi::PortInfo> {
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
        let Some(find_pair) = *FIND_PAIR else {
            let named = self.info().and_then(|info| Self::found(&info.device, info.number));
            // If libibumad cannot describe the port, opening it gives the reason.
            let port = named.unwrap_or_else(|| self.clone());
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
