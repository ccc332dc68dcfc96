//! Words the engine's events as the lines that users of the C library know.

use std::ffi::{CStr, c_void};
use std::fmt::Display;
use std::ptr;

use super::atomic_pair::AtomicPair;
use super::environment;
use super::log::{Cause, Level, say};
use ibmad_engine::capture::{self, Trouble};
use ibmad_engine::error::Error;
use ibmad_engine::event::{Call, Event};
use ibmad_engine::field::Format;
use ibmad_engine::format::{Oddity, tables};
use ibmad_engine::text::{Line, Lossy};
use ibmad_engine::wire::{MAX_REDIRECTS, Packet};

/// This holds the buffer of `madrpc_save_mad`, to which the next request is copied, and its size.
static SNAPSHOT: AtomicPair = AtomicPair::new();

/// # Safety
/// `buffer` is null, or writable for `size` bytes until the next request has been sent.
pub unsafe fn save_next_request(buffer: *mut c_void, size: usize) {
    SNAPSHOT.swap([buffer, ptr::without_provenance_mut(size)]);
}

#[cold]
fn save(request: &Packet) {
    let [buffer, size] = SNAPSHOT.swap([ptr::null_mut(); 2]);
    if !buffer.is_null() {
        let len = size.addr().min(request.mad.len());
        // SAFETY: the buffer that `save_next_request` got is writable for `size` bytes.
        unsafe { buffer.cast::<u8>().copy_from(request.mad.as_ptr(), len) };
    }
}

pub fn event(event: &Event) {
    match *event {
        Event::Asking(request) => {
            if !SNAPSHOT.load()[0].is_null() {
                save(request);
            }
            trace("request", request);
        }
        Event::Answered(reply) => trace("reply", reply),
        Event::Posting(packet) => trace("sending", packet),
        _ => trouble(event),
    }
}

#[cold]
fn trouble(event: &Event) {
    match *event {
        Event::Asking(_) | Event::Answered(_) | Event::Posting(_) => {}
        Event::Retrying { earlier, timeout_ms } => {
            say!(Error, "_do_madrpc", "retry {earlier} (timeout {timeout_ms} ms)")
        }
        Event::Redirected(to) => {
            say!(
                Debug,
                "redirect_port",
                "redirected to lid {}, qp {:#x}, qkey {:#x}, sl {:#x}",
                to.lid,
                to.qp,
                to.qkey,
                to.sl
            );
        }
        Event::RedirectWithoutLid => {
            say!(Warning, "redirect_port", "GID-based redirection is not supported")
        }
        Event::Failed { call, to, error, tries, timeout_ms } => {
            cause_of_failure(error, tries, timeout_ms);
            say!(Warning, tag(call), "_do_madrpc failed; dport ({to})");
        }
        Event::Refused { call, to, status } => {
            say!(Error, tag(call), "MAD completed with error status {status:#x}; dport ({to})")
        }
        Event::BadHopCount(hops) => say!(Warning, "mad_encode", "dr path with hop count {hops}"),
        Event::BadRmppVersion => say!(Warning, "mad_rpc_rmpp", "bad rmpp version"),
        Event::NeedsLid(call @ (Call::PerformanceQuery | Call::PerformanceReset)) => {
            say!(Warning, tag(call), "only lid routed is supported")
        }
        Event::NeedsLid(call) => say!(Warning, tag(call), "only lid routes are supported"),
        Event::QueryFailed(call @ Call::PathQuery) => {
            say!(Warning, tag(call), "sa call path_query failed")
        }
        Event::QueryFailed(call) => say!(Warning, tag(call), "sa call node_query failed"),
    }
}

fn cause_of_failure(error: Error, tries: i32, timeout_ms: i32) {
    const TAG: &str = "_do_madrpc";
    match error {
        Error::Invalid => say!(Error, TAG, "max_retries {tries} <= 0"),
        Error::Bounced(_) => {
            say!(Error, TAG, "timeout after {tries} retries, {} ms", timeout_ms.wrapping_mul(tries))
        }
        Error::RedirectLoop => say!(Error, TAG, "more than {MAX_REDIRECTS} redirects"),
        Error::Send(errno) => say!(Warning, TAG, "send failed; {}", Cause(errno)),
        _ => say!(Warning, TAG, "recv failed: {}", Cause(error.errno())),
    }
}

fn tag(call: Call) -> &'static str {
    match call {
        Call::Rpc => "mad_rpc",
        Call::RmppRpc => "mad_rpc_rmpp",
        Call::Sa => "sa_rpc_call",
        Call::PathQuery => "ib_path_query_via",
        Call::NodeQuery => "ib_node_query_via",
        Call::PerformanceQuery => "pma_query_via",
        Call::PerformanceReset => "performance_reset_via",
        Call::Baseboard => "bm_call_via",
    }
}

#[inline]
fn trace(what: &str, packet: &Packet) {
    if Level::Debug.is_shown() {
        show(what, packet);
    }
}

#[cold]
fn show(what: &str, packet: &Packet) {
    let (mad, peer) = (&packet.mad, packet.header.route.port_id());
    let mut route = peer;
    if let Some(path) = mad.directed_path() {
        route.path = path;
    }
    say!(
        Debug,
        what,
        "class {:#x} method {:#x} attr {:#x} mod {:#x} status {:#x} tid {:#x} len {} qp {:#x} qkey {:#x} sl {} route {route}",
        mad.class().0,
        mad.method(),
        mad.attribute(),
        mad.modifier(),
        mad.status(),
        mad.tid(),
        packet.len,
        peer.qp,
        peer.qkey,
        peer.sl
    );
    for sixteen in mad.chunks(16) {
        let line = Line::<48>::new(|text| tables::hex_lines(text, sixteen));
        // SAFETY: a `Line` is terminated, and this one outlives `text`.
        let text = unsafe { CStr::from_ptr(line.as_ptr()) };
        say!(Packets, what, "{}", Lossy(text.to_bytes().trim_ascii_end()));
    }
}

/// Warns once of a capture that has failed. The caller must hold no lock.
#[inline]
pub fn capture_trouble() {
    if let Some(trouble) = capture::new_trouble() {
        warn_of_capture(trouble);
    }
}

#[cold]
fn warn_of_capture(trouble: Trouble) {
    environment::with_capture_name(|name| {
        let warn = |reason: &dyn Display| {
            let name = Lossy(name.trim_ascii());
            say!(Warning, "libibmad", "LIBIBMAD_CAPTURE: not recording to {name}: {reason}")
        };
        match trouble {
            Trouble::SymbolicLink => warn(&"it is a symbolic link"),
            Trouble::NotRegular => warn(&"it is not a regular file"),
            Trouble::Replaced => warn(&"it was replaced while being opened"),
            Trouble::Full => warn(&"it is at LIBIBMAD_CAPTURE_LIMIT, until it is emptied"),
            Trouble::System(errno) => warn(&Cause(errno)),
        }
    });
}

#[cold]
pub fn oddity(oddity: Oddity) {
    match oddity {
        Oddity::LinkWidth(width) => say!(Warning, "mad_dump_linkwidth", "bad width {width}"),
        Oddity::Size(Format::Int, size) => say!(Warning, "mad_dump_int", "bad int sz {size}"),
        Oddity::Size(Format::Uint, size) => {
            say!(Warning, "mad_dump_uint", "bad int sz {}", size as u32)
        }
        Oddity::Size(Format::BareHex, size) => say!(Warning, "mad_dump_rhex", "bad int sz {size}"),
        Oddity::Size(_, size) => say!(Warning, "mad_dump_hex", "bad int sz {size}"),
    }
}
