//! The log, counters, the link and the version

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::boundary::{ConstHandle, Port, entry, io_entry, required};
use crate::log::{self, LogFunction};
use ibmad_engine::counter::COUNTER_NAMES;

/// Hands every line that the library would print on stderr to `log`; NULL restores stderr.
///
/// The line is as it would be printed, without its newline. `log` runs on the thread that caused
/// the line, with no lock held, and may call the library; lines that such calls cause are passed on
/// one level deep. A call that another thread has begun may still reach the old handler. Cannot
/// fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn madx_set_log(log: LogFunction, context: *mut c_void) {
    // SAFETY: `log` is null, or any thread may call it with `context` until it is replaced.
    unsafe { log::set_handler(log, context) }
}

/// Returns the name of a counter, a constant string, or NULL with EINVAL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn madx_counter_name(index: c_uint) -> *const c_char {
    entry(|| required(COUNTER_NAMES.get(index as usize)).map(|name| name.as_ptr()))
}

/// Returns one of a port's counters, which count from its opening and include its queues and servers.
///
/// Returns 0 with EINVAL for a null `port` or an index past the last.
#[unsafe(no_mangle)]
pub extern "C" fn madx_counter(port: ConstHandle<Port>, index: c_uint) -> u64 {
    entry(|| required(port.get()?.counters().get(index as usize)))
}

/// Returns the port's kind of link, an enum madx_link.
///
/// The first call may ask the port for its NodeInfo. Returns -1 with errno as mad_rpc().
#[unsafe(no_mangle)]
pub extern "C" fn madx_port_link(port: ConstHandle<Port>) -> c_int {
    io_entry(|| port.hold()?.link_layer().map(|link| link as c_int))
}

/// Returns this library's version, a constant string such as "1.2.3". Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn madx_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
