//! Records the MADs of a port in a file for Wireshark. A failure ends the recording, and no call.

mod file;
mod pcap;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use file::CaptureFile;
pub use pcap::{Direction, Endpoint};

use crate::proto::rmpp;
use crate::wire::{Mad, Packet};

/// Why this process records no more. It waits to be told, since packets are sent under locks.
static TROUBLE: OnceLock<String> = OnceLock::new();
static TROUBLE_IS_NEW: AtomicBool = AtomicBool::new(false);

pub struct Capture {
    path: PathBuf,
    file: CaptureFile,
    local: Endpoint,
}

impl Capture {
    /// `%p` in the name is the process id. The file stays within what `size_limit` says at the time.
    pub fn open(name: &OsStr, size_limit: fn() -> u64, local: Endpoint) -> Option<Self> {
        let path = expand(name, std::process::id());
        let file = attempt(&path, || CaptureFile::open(&path, size_limit))?;
        Some(Self { path, file, local })
    }

    #[cold]
    pub fn record(&self, when: SystemTime, direction: Direction, packet: &Packet) {
        let when = when.duration_since(UNIX_EPOCH).unwrap_or_default();
        let append = |mad: &Mad| {
            self.file.append(&pcap::record(when, direction, self.local, &packet.header.route, mad))
        };
        let class = packet.mad.class();
        attempt(&self.path, || {
            match packet.bytes().ok().filter(|_| packet.is_several_mads() && class.has_rmpp()) {
                // The kernel has put it together, but only single MADs can be decoded.
                Some(bytes) => rmpp::segments(&packet.mad, &bytes[packet.mad.data_offset()..])
                    .try_for_each(|(mut segment, part)| {
                        let area = &mut segment[packet.mad.data_offset()..];
                        area.iter_mut().zip(part).for_each(|(to, from)| *to = *from);
                        append(&segment)
                    }),
                None => append(&packet.mad),
            }
        });
    }
}

/// The file and the reason, once, after recording has failed.
pub fn new_trouble() -> Option<&'static String> {
    let is_new =
        TROUBLE_IS_NEW.load(Ordering::Relaxed) && TROUBLE_IS_NEW.swap(false, Ordering::Acquire);
    is_new.then(|| TROUBLE.get())?
}

fn attempt<T>(path: &Path, work: impl FnOnce() -> std::io::Result<T>) -> Option<T> {
    if TROUBLE.get().is_some() {
        return None;
    }
    work()
        .inspect_err(|error| {
            if TROUBLE.set(format!("{}: {error}", path.display())).is_ok() {
                TROUBLE_IS_NEW.store(true, Ordering::Release);
            }
        })
        .ok()
}

fn expand(name: &OsStr, pid: u32) -> PathBuf {
    let (mut rest, mut path) = (name.as_bytes().trim_ascii(), Vec::new());
    while let [first, others @ ..] = rest {
        rest = others;
        if let (b'%', [b'p' | b'P', after @ ..]) = (first, others) {
            path.extend(itoa::Buffer::new().format(pid).as_bytes());
            rest = after;
        } else {
            path.push(*first);
        }
    }
    OsStr::from_bytes(&path).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_read_as_people_type_them() {
        let names = [("a.%p", "a.7"), (" a b%P\r\n", "a b7"), ("%p%p", "77"), ("5%%x%", "5%%x%")];
        for (name, path) in names {
            assert_eq!(super::expand(name.as_ref(), 7).to_str(), Some(path));
        }
    }
}
