//! The calls of `<infiniband/madx.h>`. They report through their results and print nothing.

mod fields;
mod queue;
mod replies;
mod server;
mod watching;

use std::ffi::c_uint;
use std::ops::RangeBounds;

use super::boundary::{OMNI_PATH, base_version, required};
use ibmad_engine::error::Result;
use ibmad_engine::wire::MAD_SIZE;

/// An option's value, if it lies in the range that can work.
fn within(value: c_uint, range: impl RangeBounds<c_uint>) -> Result<usize> {
    required(range.contains(&value).then_some(value as usize))
}

/// A status, an attribute or a P_Key index.
fn narrow(value: u32) -> Result<u16> {
    required(value.try_into().ok())
}

/// Never null, so that a program may copy 0 bytes from it.
fn data_pointer(data: &[u8]) -> *const u8 {
    static NO_DATA: [u64; MAD_SIZE / 8] = [0; MAD_SIZE / 8];
    if data.is_empty() { NO_DATA.as_ptr().cast() } else { data.as_ptr() }
}
