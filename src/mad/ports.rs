//! Open and close ports
//!
//! Any number of threads may use one port at once. The library has no thread of its own, and reads
//! a port only while a call waits.

use std::ffi::{c_char, c_int, c_uint};

use super::opening::{Half, Opening};
use crate::boundary::{
    Handle, OwnedHandle, PairHalf, Port, PortPair, Str, allocate_result, entry, io_entry, required,
};
use crate::{environment, frame};
use ibmad_engine::memory::Arc;

/// Opens a port and registers a client for each of `num_classes` classes.
///
/// A null `dev_name` and a `dev_port` of 0 choose the first usable port. Sets ibdebug from
/// LIBIBMAD_DEBUG_LEVEL. On failure it warns, with the cause and the cure where it can tell them,
/// and returns NULL: with EINVAL for a class that cannot be registered or more than 255 classes,
/// and otherwise with libibumad's errno.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_rpc_open_port(
    dev_name: Str,
    dev_port: c_int,
    mgmt_classes: *mut c_int,
    num_classes: c_int,
) -> OwnedHandle<Port> {
    environment::apply_debug_level();
    // SAFETY: `mgmt_classes` is null or holds `num_classes` classes.
    let opening = unsafe { Opening::new(dev_name.get(), dev_port, mgmt_classes, num_classes) };
    io_entry(|| {
        let port = opening.single().map_err(|failed| opening.warn("mad_rpc_open_port", failed))?;
        Ok(OwnedHandle::new(port))
    })
}

/// Opens a port twice: for subnet management (`smi`) and for all other classes (`gsi`).
///
/// Some adapters keep the two on separate devices. Where there is no SMI device, as on a virtual
/// function, its classes go to `gsi`, unless `enforce_smi` makes that a failure; `smi.port` is then
/// a port with a negative descriptor, on which nothing can be sent. Each half is a port in its own
/// right. Other arguments and failures are as for mad_rpc_open_port().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_rpc_open_port2(
    dev_name: Str,
    dev_port: c_int,
    mgmt_classes: *mut c_int,
    num_classes: c_int,
    enforce_smi: c_uint,
) -> *mut PortPair {
    environment::apply_debug_level();
    // SAFETY: `mgmt_classes` is null or holds `num_classes` classes.
    let opening = unsafe { Opening::new(dev_name.get(), dev_port, mgmt_classes, num_classes) };
    io_entry(|| {
        let [smi, gsi] = opening
            .pair(enforce_smi != 0)
            .map_err(|failed| opening.warn("mad_rpc_open_port2", failed))?;
        // SAFETY: the block is new and large enough, and zeros are a valid pair.
        let pair = unsafe { &mut *allocate_result(size_of::<PortPair>())?.cast::<PortPair>() };
        fill(&mut pair.smi, smi);
        fill(&mut pair.gsi, gsi);
        Ok(&raw mut *pair)
    })
}

fn fill(zeroed: &mut PairHalf, Half { port, name }: Half) {
    zeroed.port = OwnedHandle::new(port);
    let [letters @ .., _terminator] = &mut zeroed.device;
    let name = name.device_or("").0;
    letters.iter_mut().zip(name).for_each(|(letter, &byte)| *letter = byte as c_char);
}

/// Closes a port; NULL is ignored.
///
/// No call may begin on it afterwards. Calls that are already waiting run to their end, and the
/// descriptor stays open for them.
#[unsafe(no_mangle)]
pub extern "C" fn mad_rpc_close_port(srcport: OwnedHandle<Port>) {
    frame::run_to_the_end(|| close(srcport));
}

fn close(handle: OwnedHandle<Port>) {
    let Some(port) = handle.reclaim() else { return };
    // In the child of a fork, the calls of the parent's other threads never give their counts back.
    // The descriptor would keep the parent's agents registered for as long as the child lives.
    let other_counts = Arc::count(&port) - 1;
    if other_counts > 0 && other_counts <= port.calls_left_by_fork() {
        port.transport().close();
    }
}

/// Closes both halves of a pair and frees it. NULL is ignored, for the pair and for each half.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mad_rpc_close_port2(srcport: *mut PortPair) {
    if srcport.is_null() {
        return;
    }
    // SAFETY: the pair came from calloc in `mad_rpc_open_port2`, and is not used again.
    frame::run_to_the_end(|| unsafe {
        let PortPair { smi, gsi } = srcport.read();
        libc::free(srcport.cast());
        [smi.port, gsi.port].into_iter().for_each(close);
    });
}

/// Returns the port's libibumad descriptor, or -1 with EINVAL for a null `srcport`.
///
/// The program may use it with libibumad while no call of this library waits on the port.
#[unsafe(no_mangle)]
pub extern "C" fn mad_rpc_portid(srcport: Handle<Port>) -> c_int {
    entry(|| Ok(srcport.get()?.transport().descriptor()))
}

/// Returns the port's libibumad agent for class `cls`.
///
/// Returns -1 with EINVAL if it has none, or for a null `srcport`.
#[unsafe(no_mangle)]
pub extern "C" fn mad_rpc_class_agent(srcport: Handle<Port>, cls: c_int) -> c_int {
    entry(|| {
        let agent = srcport.get()?.agent(cls.try_into()?).0;
        required((agent >= 0).then_some(agent))
    })
}
