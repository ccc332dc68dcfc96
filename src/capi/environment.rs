//! Settings from environment variables.

use std::ffi::{CStr, OsString, c_int};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;

use super::log::{ibdebug, say};
use crate::port::settings::PROCESS_TRIES;

/// A variable's value. An empty one counts as unset, and so do all in a set-uid program.
pub fn variable(name: &str) -> Option<OsString> {
    // SAFETY: the call only reads the auxiliary vector.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|value| !is_privileged && !value.is_empty())
}

/// Sets the process's tries from `LIBIBMAD_RETRIES`, before they are first read or set.
pub fn apply_retries() {
    static APPLIED: Once = Once::new();
    let mut refused = None;
    APPLIED.call_once(|| {
        let Some(value) = variable("LIBIBMAD_RETRIES") else { return };
        match count(&value.to_string_lossy()) {
            Some(tries) => PROCESS_TRIES.store(tries, Relaxed),
            None => refused = Some(value),
        }
    });
    if let Some(value) = refused {
        say!(
            Warning,
            "libibmad",
            "ignoring LIBIBMAD_RETRIES={value:?}: it must be a number of tries, 1 or more"
        );
    }
}

/// Sets `ibdebug` from `LIBIBMAD_DEBUG_LEVEL`. What is no count is read as `atoi` reads it.
pub fn apply_debug_level() {
    if let Some(value) = variable("LIBIBMAD_DEBUG_LEVEL") {
        let terminated = [value.as_encoded_bytes(), b"\0"].concat();
        let text = CStr::from_bytes_until_nul(&terminated).unwrap_or_default();
        // SAFETY: the text is terminated.
        let level = count(&text.to_string_lossy()).unwrap_or(unsafe { libc::atoi(text.as_ptr()) });
        ibdebug.store(level, Relaxed);
    }
}

fn count(text: &str) -> Option<c_int> {
    let text = text.trim().to_ascii_lowercase();
    let number = match text.strip_prefix("0x") {
        Some(digits) => c_int::from_str_radix(digits, 16),
        None => text.parse(),
    };
    number.ok().filter(|&number| number > 0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_are_read_as_people_type_them() {
        for text in ["10", " 10\r\n", "+10", "010", "0xa", "0XA"] {
            assert_eq!(super::count(text), Some(10), "{text:?}");
        }
        for text in ["0", "-1", "1.5", "1 0", "ten", "99999999999"] {
            assert_eq!(super::count(text), None, "{text:?}");
        }
    }
}
