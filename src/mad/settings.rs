//! Timeouts, tries and warnings
//!
//! The timeout of a try is the first non-zero of the call's, the port's and the process's; a
//! negative one never ends. "Retries" always means the number of tries in all.
//!
//! Where nobody has set the tries, only a read is repeated after silence, within about a tenth of
//! the timeout. Tries that have been set each get the whole timeout, for a write too, unless the
//! peer has been silent through all of them within the last minute. LIBIBMAD_MAX_TRIES limits both.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use crate::boundary::{ConstHandle, Handle, Port, entry};
use crate::environment;
use crate::log::SHOW_ERRORS;
use crate::process::{self, CProgram};
use ibmad_engine::port::settings::Settings;

/// Turns warnings about retries and error statuses on or off. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn madrpc_show_errors(set: c_int) {
    SHOW_ERRORS.store(set != 0, Relaxed);
}

/// Sets the process's number of tries, and returns the one now in force.
///
/// It starts as LIBIBMAD_RETRIES, or 3. A value below 1 changes nothing. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn madrpc_set_retries(retries: c_int) -> c_int {
    environment::apply_retries();
    if retries > 0 {
        process::TRIES.store(retries, Relaxed);
    }
    Settings::new(&CProgram).tries()
}

/// Sets the process's timeout in milliseconds, which starts as 1000. Returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn madrpc_set_timeout(timeout: c_int) -> c_int {
    process::TIMEOUT_MS.store(timeout, Relaxed);
    0
}

/// Sets a port's number of tries; 0 takes the process's.
///
/// A negative number makes the port's exchanges fail with EINVAL. A null `port` only sets EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn mad_rpc_set_retries(port: Handle<Port>, retries: c_int) {
    entry(|| port.get().map(|port| port.settings.tries.store(retries, Relaxed)));
}

/// Sets a port's timeout in milliseconds; 0 takes the process's. A null `port` only sets EINVAL.
#[unsafe(no_mangle)]
pub extern "C" fn mad_rpc_set_timeout(port: Handle<Port>, timeout: c_int) {
    entry(|| port.get().map(|port| port.settings.timeout_ms.store(timeout, Relaxed)));
}

/// Returns the timeout of a call that passes `override_ms`.
///
/// A null `srcport` counts as one with no timeout of its own. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn mad_get_timeout(srcport: ConstHandle<Port>, override_ms: c_int) -> c_int {
    read_settings(srcport, |settings| settings.timeout_ms(override_ms))
}

/// Returns the number of tries on a port, or the process's for a null `srcport`. Cannot fail.
#[unsafe(no_mangle)]
pub extern "C" fn mad_get_retries(srcport: ConstHandle<Port>) -> c_int {
    environment::apply_retries();
    read_settings(srcport, Settings::tries)
}

/// A null port has no settings of its own.
fn read_settings(port: ConstHandle<Port>, read: impl FnOnce(&Settings) -> c_int) -> c_int {
    match port.get() {
        Ok(port) => read(&port.settings),
        Err(_) => read(&Settings::new(&CProgram)),
    }
}
