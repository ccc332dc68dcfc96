//! Reads the settings that come from environment variables. Nothing here locks or allocates.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::log::{ibdebug, say};
use super::process;

/// Lets `read` see a variable's value. An empty value counts as unset, and so does every variable
/// in a set-uid program.
fn variable<R>(name: &CStr, read: impl FnOnce(&CStr) -> R) -> Option<R> {
    // SAFETY: the name is terminated. A value is too, and lasts until the program changes its
    // environment, which it may not do while any other thread reads it.
    let value = unsafe {
        let value = libc::getenv(name.as_ptr());
        (!value.is_null() && libc::getauxval(libc::AT_SECURE) == 0).then(|| CStr::from_ptr(value))
    };
    value.filter(|value| !value.is_empty()).map(read)
}

/// Reads `LIBIBMAD_RETRIES` and `LIBIBMAD_MAX_TRIES`, before the tries are first read or set.
pub fn apply_retries() {
    static APPLIED: AtomicBool = AtomicBool::new(false);
    if APPLIED.load(SeqCst) {
        return;
    }
    // Threads that get here at once each try to store the same, and none waits for another.
    let [default, most] = [c"LIBIBMAD_RETRIES", c"LIBIBMAD_MAX_TRIES"];
    if let Some(tries) = variable(default, count).flatten() {
        let _ = process::TRIES.compare_exchange(0, tries, SeqCst, SeqCst);
    }
    if let Some(tries) = variable(most, count).flatten() {
        process::MOST_TRIES.store(tries as u32, SeqCst);
    }
    if !APPLIED.swap(true, SeqCst) {
        [default, most].into_iter().for_each(warn_unless_tries);
    }
}

fn warn_unless_tries(name: &CStr) {
    variable(name, |value| {
        if count(value).is_none() {
            let [name, value] = [name, value].map(|text| text.to_bytes().escape_ascii());
            say!(
                Warning,
                "libibmad",
                "ignoring {name}=\"{value}\": it must be a number of tries, 1 or more"
            );
        }
    });
}

/// Sets `ibdebug` from `LIBIBMAD_DEBUG_LEVEL`. Text that is not a positive number is read as `atoi`
/// reads it.
pub fn apply_debug_level() {
    variable(c"LIBIBMAD_DEBUG_LEVEL", |value| {
        // SAFETY: the value is terminated.
        ibdebug.store(count(value).unwrap_or(unsafe { libc::atoi(value.as_ptr()) }), SeqCst);
    });
}

/// Lets `read` see the name of the capture file, if there is one.
pub fn with_capture_name(read: impl FnOnce(&[u8])) {
    variable(c"LIBIBMAD_CAPTURE", |name| read(name.to_bytes()));
}

/// Returns the most bytes that the capture file may hold. A limit that is no valid size gives
/// `None`, and nothing is then recorded, so that a mistake in it cannot fill a disk.
pub fn capture_limit() -> Option<u64> {
    static WARNED: AtomicBool = AtomicBool::new(false);
    let limit = variable(c"LIBIBMAD_CAPTURE_LIMIT", |value| {
        let limit = value.to_str().ok().and_then(size);
        if limit.is_none() && !WARNED.swap(true, SeqCst) {
            say!(
                Warning,
                "libibmad",
                "not recording: LIBIBMAD_CAPTURE_LIMIT=\"{}\" must be a size, such as 65536 or 100M",
                value.to_bytes().escape_ascii()
            );
        }
        limit
    });
    limit.unwrap_or(Some(u64::MAX))
}

fn count(text: &CStr) -> Option<c_int> {
    positive(text.to_str().ok()?)?.try_into().ok()
}

fn positive(text: &str) -> Option<u64> {
    let number = match text.trim().split_at_checked(2) {
        Some(("0x" | "0X", digits)) => u64::from_str_radix(digits, 16),
        _ => text.trim().parse(),
    };
    number.ok().filter(|&number| number > 0)
}

/// Reads a size in bytes. As for logrotate, K, M and G are powers of 1024.
fn size(text: &str) -> Option<u64> {
    positive(text).or_else(|| {
        let text = text.trim();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let units = [["b"; 3], ["k", "kb", "kib"], ["m", "mb", "mib"], ["g", "gb", "gib"]];
        let is_unit = |name: &&str| name.eq_ignore_ascii_case(unit);
        let power = units.iter().position(|names| names.iter().any(is_unit))?;
        positive(number)?.checked_mul(1 << (10 * power))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_are_read_as_people_type_them() {
        for text in [c"10", c" 10\r\n", c"+10", c"010", c"0xa", c"0XA"] {
            assert_eq!(super::count(text), Some(10), "{text:?}");
        }
        for text in [c"0", c"-1", c"1.5", c"1 0", c"ten", c"99999999999"] {
            assert_eq!(super::count(text), None, "{text:?}");
        }
    }

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["1073741824", "0x40000000", "1073741824 B", "1048576k", " 1024 MiB\n", "1GB"] {
            assert_eq!(super::size(text), Some(1 << 30), "{text:?}");
        }
        for text in ["0", "0M", "-1", "M", "1.5G", "1,000", "1X", "1 M 2", "99999999999G"] {
            assert_eq!(super::size(text), None, "{text:?}");
        }
    }
}
