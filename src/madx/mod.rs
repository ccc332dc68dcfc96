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

/// Returns an option's value, or fails if it lies outside the option's range.
fn within(value: c_uint, range: impl RangeBounds<c_uint>) -> Result<usize> {
    required(range.contains(&value).then_some(value as usize))
}

/// Converts a status, an attribute ID or a P_Key index to the 16 bits that it has in a MAD, or fails.
fn narrow(value: u32) -> Result<u16> {
    required(value.try_into().ok())
}

/// Returns a pointer to the data for C. It is valid even for empty data, so that a program may pass
/// it to `memcpy` with a size of 0.
fn data_pointer(data: &[u8]) -> *const u8 {
    static NO_DATA: [u64; MAD_SIZE / 8] = [0; MAD_SIZE / 8];
    if data.is_empty() { NO_DATA.as_ptr().cast() } else { data.as_ptr() }
}
