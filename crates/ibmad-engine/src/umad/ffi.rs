//! The part of libibumad that both release 44 and release 65 export.

use std::ffi::{c_char, c_int, c_void};

use crate::wire::MethodMask;

pub const NAME_SIZE: usize = 20;

/// This is libibumad's `struct umad_ca_pair`.
#[repr(C)]
#[derive(Default)]
pub struct CaPair {
    pub smi_name: [u8; NAME_SIZE],
    pub smi_port: u32,
    pub gsi_name: [u8; NAME_SIZE],
    pub gsi_port: u32,
    /// This room is spare, because libibumad fills the whole struct and has changed its size
    /// before.
    spare: [u64; 32],
}

/// This is libibumad's flag `UMAD_USER_RMPP`, with which the kernel leaves RMPP to the agent.
pub const USER_RMPP: u32 = 1;

/// This is libibumad's `struct umad_reg_attr`.
#[repr(C)]
pub struct RegistrationAttributes {
    pub class: u8,
    pub class_version: u8,
    pub flags: u32,
    pub methods: [u64; 2],
    pub oui: u32,
    pub rmpp_version: u8,
}

/// This is libibumad's `umad_port_t`.
#[repr(C)]
#[derive(Default)]
pub struct PortInfo {
    pub device: [u8; NAME_SIZE],
    pub number: c_int,
    pub base_lid: u32,
    pub lmc: u32,
    pub sm_lid: u32,
    pub sm_sl: u32,
    pub state: u32,
    pub physical_state: u32,
    pub rate: u32,
    pub capabilities: u32,
    pub gid_prefix: u64,
    pub guid: u64,
    pub pkey_count: u32,
    pub pkeys: usize,
    pub link_layer: [u8; NAME_SIZE],
}

impl PortInfo {
    pub fn is_ethernet(&self) -> bool {
        self.link_layer.starts_with(b"Ethernet")
    }

    pub fn is_down(&self) -> bool {
        self.state == 1
    }

    pub fn is_simulated(&self) -> bool {
        self.device.starts_with(b"ibsim")
    }
}

/// This is the type of `umad_get_smi_gsi_pair_by_ca_name`, which came with release 56.
pub type FindPair = unsafe extern "C" fn(*const c_char, u8, &mut CaPair, u32) -> c_int;

// libibumad is linked by its soname, so that building needs no development package.
#[link(name = "libibumad.so.3", kind = "dylib", modifiers = "+verbatim")]
unsafe extern "C" {
    pub safe fn umad_init() -> c_int;
    pub safe fn umad_size() -> usize;
    pub safe fn umad_close_port(descriptor: c_int) -> c_int;
    pub safe fn umad_poll(descriptor: c_int, timeout_ms: c_int) -> c_int;
    pub safe fn umad_unregister(descriptor: c_int, agent: c_int) -> c_int;
    pub safe fn umad_register(
        descriptor: c_int,
        class: c_int,
        version: c_int,
        rmpp_version: u8,
        methods: Option<&mut MethodMask>,
    ) -> c_int;
    pub safe fn umad_register_oui(
        descriptor: c_int,
        class: c_int,
        rmpp_version: u8,
        oui: &mut [u8; 3],
        methods: Option<&mut MethodMask>,
    ) -> c_int;
    /// Unlike the other calls, this one returns a positive `errno` when it fails.
    pub safe fn umad_register2(
        descriptor: c_int,
        attributes: &mut RegistrationAttributes,
        agent: &mut u32,
    ) -> c_int;
    pub fn umad_open_port(device: *const c_char, number: c_int) -> c_int;
    pub fn umad_get_port(device: *const c_char, number: c_int, port: &mut PortInfo) -> c_int;
    pub fn umad_get_cas_names(names: *mut [u8; NAME_SIZE], most: c_int) -> c_int;
    pub fn umad_release_port(port: &mut PortInfo) -> c_int;
    pub fn umad_send(
        descriptor: c_int,
        agent: c_int,
        umad: *mut c_void,
        length: c_int,
        timeout_ms: c_int,
        retries: c_int,
    ) -> c_int;
    pub fn umad_recv(
        descriptor: c_int,
        umad: *mut c_void,
        length: &mut c_int,
        timeout_ms: c_int,
    ) -> c_int;
}

// The libc crate lacks these.
unsafe extern "C" {
    pub safe fn pthread_testcancel();
    pub safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}
