//! Registers agents with the kernel. libibumad has three calls for that, and this module chooses
//! the one that can express the registration.

use std::ffi::c_int;

use super::{checked, ffi};
use crate::error::{Error, Result, errno_from};
use crate::wire::{Agent, BaseVersion, Registration};

/// Registers an agent on a libibumad descriptor, which need not belong to one of our ports.
pub fn register(descriptor: c_int, registration: &Registration) -> Result<Agent> {
    let &Registration { class, rmpp_version, user_rmpp, serves } = registration;
    if user_rmpp || serves.is_some_and(|served| served.base_version == BaseVersion::OmniPath) {
        return register_in_full(descriptor, registration);
    }
    let (number, mut methods) = (class.0.into(), serves.map(|served| served.methods));
    let agent = checked(|| match serves {
        Some(served) if class.is_vendor_range2() => {
            let [_, mut oui @ ..] = served.oui.to_be_bytes();
            ffi::umad_register_oui(descriptor, number, rmpp_version, &mut oui, methods.as_mut())
        }
        _ => {
            let version = class.version().into();
            ffi::umad_register(descriptor, number, version, rmpp_version, methods.as_mut())
        }
    });
    agent.map(Agent).map_err(Error::Device)
}

/// Registers through `umad_register2`, the only call that takes flags, or an OUI together with a
/// class version.
fn register_in_full(descriptor: c_int, registration: &Registration) -> Result<Agent> {
    let &Registration { class, rmpp_version, user_rmpp, serves } = registration;
    let version = serves.map_or(BaseVersion::InfiniBand, |served| served.base_version);
    let has_method = |method| serves.is_some_and(|served| served.has_method(method));
    let word =
        |first: u8| (0..64).fold(0, |bits, bit| bits | u64::from(has_method(first + bit)) << bit);
    let mut attributes = ffi::RegistrationAttributes {
        class: class.0,
        class_version: version.class_version(class),
        flags: if user_rmpp { ffi::USER_RMPP } else { 0 },
        methods: [word(0), word(64)],
        oui: serves.map_or(0, |served| served.oui),
        rmpp_version,
    };
    let mut agent = 0;
    match ffi::umad_register2(descriptor, &mut attributes, &mut agent) {
        0 => Ok(Agent(agent as c_int)),
        errno => Err(Error::Device(errno_from(errno))),
    }
}
