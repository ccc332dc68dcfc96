//! Register further classes on an open port
//!
//! The classes that can be registered are 0x01, 0x81, 0x03 to 0x06, 0x09 to 0x0f, 0x21 and 0x30 to
//! 0x4f. With an `rmpp_version` of 1 the kernel puts segmented messages together.

use std::ffi::{c_int, c_ulong};

use crate::boundary::{Handle, Port, Ptr, port_entry};
use crate::log::say;
use ibmad_engine::error::{Error, Result};
use ibmad_engine::wire::{Agent, BaseVersion, Class, MethodMask, Registration, Served};

/// Has `register` add a client, and warns if that fails.
pub fn register_client(
    number: c_int,
    rmpp_version: u8,
    register: impl FnOnce(&Registration) -> Result<Agent>,
) -> Result<Agent> {
    const TAG: &str = "mad_register_port_client";
    let Some(class) = Class::try_from(number).ok().filter(|class| class.can_be_registered()) else {
        say!(Debug, TAG, "Unknown class {number} mgmt_class");
        return Err(Error::Invalid);
    };
    register(&Registration::client(class, rmpp_version))
        .inspect_err(|_| say!(Debug, TAG, "Can't register agent for class {number}"))
}

/// Registers a client for class `mgmt`, which becomes the port's agent for it.
///
/// Returns 0, or -1 with EINVAL for a null `srcport` or an unknown class, or with the kernel's errno.
#[unsafe(no_mangle)]
pub extern "C" fn mad_register_client_via(
    mgmt: c_int,
    rmpp_version: u8,
    srcport: Handle<Port>,
) -> c_int {
    port_entry(|| {
        let port = srcport.hold()?;
        register_client(mgmt, rmpp_version, |client| port.register(client)).map(|_| 0)
    })
}

/// Registers a server for class `mgmt`, whose requests mad_receive_via() then returns.
///
/// `method_mask` has a bit for each of 128 methods; NULL takes all. `class_oui` counts in vendor
/// range 2. Returns the agent, or -1 with EINVAL for a null `srcport`, an unknown class or one that
/// has an agent on this port, or with the kernel's errno.
/// cbindgen:ptrs-as-arrays=[[method_mask; 16 / sizeof(long)]]
#[unsafe(no_mangle)]
pub extern "C" fn mad_register_server_via(
    mgmt: c_int,
    rmpp_version: u8,
    method_mask: Ptr<MethodMask>,
    class_oui: u32,
    srcport: Handle<Port>,
) -> c_int {
    port_entry(|| {
        let methods = method_mask.read().unwrap_or(std::array::from_fn(|_| c_ulong::MAX));
        let serves =
            Some(Served { methods, oui: class_oui, base_version: BaseVersion::InfiniBand });
        let server =
            Registration { serves, ..Registration::client(mgmt.try_into()?, rmpp_version) };
        let agent = srcport.hold()?.register(&server).inspect_err(|_| {
            say!(Debug, "mad_register_server_via", "Can't register agent for class {mgmt}")
        })?;
        Ok(agent.0)
    })
}
