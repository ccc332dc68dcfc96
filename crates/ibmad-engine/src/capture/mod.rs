//! Records the MADs of a port in a file that Wireshark can read. If recording fails, MADs are
//! missing from the file, but no call of the library fails.
//!
//! Opening and recording take a lock, so the thread must not be cancelled during them, nor run a
//! signal handler there.

mod file;
mod lock;
mod pcap;
mod trouble;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use file::CaptureFile;
pub use file::Limits;
use pcap::Passage;
pub use pcap::{Direction, Endpoint};
pub use trouble::{Trouble, new_trouble};

use crate::error::Errno;
use crate::memory::try_with_capacity;
use crate::proto::rmpp;
use crate::wire::{Mad, Packet};

pub struct Capture {
    file: CaptureFile,
    local: Endpoint,
}

impl Capture {
    /// Opens the capture file `name`, in which `%p` stands for the process id. Returns `None` after
    /// a failure, whose cause [`new_trouble`] then gives.
    pub fn open(name: &[u8], limits: Limits, local: Endpoint) -> Option<Self> {
        let file = expand(name, std::process::id())
            .and_then(|path| CaptureFile::open(OsStr::from_bytes(&path).as_ref(), limits));
        file.map(|file| Self { file, local }).map_err(Trouble::note).ok()
    }

    #[cold]
    pub fn record(&self, when: SystemTime, direction: Direction, packet: &Packet) {
        let when = when.duration_since(UNIX_EPOCH).unwrap_or_default();
        let passage = Passage { when, direction, local: self.local, route: packet.header.route };
        let (mad, version) = (&packet.mad, packet.mad.base_version());
        let append = |headers: &Mad, offset, data: &[u8]| {
            self.file.append(passage.record(headers, offset, data).parts())
        };
        let appended = match packet.bytes() {
            // The kernel has reassembled this message from RMPP segments. Wireshark decodes only
            // single MADs, so the message is recorded as segments again.
            Ok(bytes) if packet.is_several_mads() && mad.class().has_rmpp() => {
                let offset = mad.data_offset();
                rmpp::segments(mad, &bytes[offset..])
                    .try_for_each(|(segment, part)| append(&segment, offset, part))
            }
            Ok(bytes) => {
                let one_mad = &bytes[..bytes.len().min(version.max_mad_size())];
                append(mad, 0, one_mad)
            }
            // There was no memory to hold the whole message, so only its first MAD is recorded.
            Err(_) => append(mad, 0, &mad[..]),
        };
        appended.unwrap_or_else(Trouble::note);
    }
}

fn expand(name: &[u8], pid: u32) -> Result<Vec<u8>, Trouble> {
    let mut digits = itoa::Buffer::new();
    let (mut rest, pid) = (name.trim_ascii(), digits.format(pid).as_bytes());
    let mut path =
        try_with_capacity(rest.len() * pid.len()).map_err(|_| Trouble::System(Errno::ENOMEM))?;
    while let [first, others @ ..] = rest {
        rest = others;
        if let (b'%', [b'p' | b'P', after @ ..]) = (first, others) {
            path.extend(pid);
            rest = after;
        } else {
            path.push(*first);
        }
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_read_as_people_type_them() {
        let names = [("a.%p", "a.7"), (" a b%P\r\n", "a b7"), ("%p%p", "77"), ("5%%x%", "5%%x%")];
        for (name, path) in names {
            assert_eq!(super::expand(name.as_bytes(), 7), Ok(path.into()));
        }
    }
}
