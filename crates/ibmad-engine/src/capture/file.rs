//! The capture file. Root writes it, often in a folder where others can write too.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{ErrorKind, IoSlice, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lock::locked;
use super::pcap;
use super::trouble::Trouble;
use crate::error::Errno;

/// The [`identity`] of the latest file. No descriptor is kept here: between two ports a daemon may
/// close them all.
static MADE: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

fn identity(file: &Metadata) -> [u64; 3] {
    [file.dev(), file.ino(), file.uid().into()]
}

/// A new file can get the inode of a removed one, so an empty one must still be private.
fn is_ours(file: &Metadata) -> bool {
    identity(file) == MADE.each_ref().map(|part| part.load(Relaxed))
        && (file.len() > 0 || file.mode() & 0o077 == 0)
}

pub struct Limits {
    /// The user's, in bytes.
    pub size: u64,
    /// Reads RLIMIT_FSIZE, past which the kernel would end the process with SIGXFSZ.
    pub of_process: fn() -> u64,
}

pub struct CaptureFile {
    file: File,
    limits: Limits,
}

impl CaptureFile {
    /// Goes on with the file that this process made, or else makes a new one.
    pub fn open(path: &Path, limits: Limits) -> Result<Self, Trouble> {
        let capture = Self { file: locked(|| open_or_replace(path))?, limits };
        // A file that is full now may be emptied later.
        capture.append([&[]; 3]).unwrap_or_else(Trouble::note);
        Ok(capture)
    }

    /// All or nothing, and unbuffered, so that a crash loses nothing. An empty file gets its header
    /// first, since logrotate may empty it at any time.
    pub fn append(&self, record: [&[u8]; 3]) -> Result<(), Trouble> {
        locked(|| {
            // Emptied between our look at its size and our write, or given its header by a forked
            // process in that time. Either way it has only just begun, and can begin again.
            while !self.write_at_end(record)? {
                self.file.set_len(0)?;
            }
            Ok(())
        })
    }

    /// Says whether the file has its one header afterwards.
    fn write_at_end(&self, [head, data, tail]: [&[u8]; 3]) -> Result<bool, Trouble> {
        let (mut file, size) = (&self.file, self.file.metadata()?.len());
        let header = if size == 0 { pcap::file_header() } else { &[] };
        let parts = [header, head, data, tail];
        let len = parts.iter().map(|part| part.len()).sum();
        match size + len as u64 {
            _ if len == 0 => return Ok(true),
            end if end > self.limits.size => return Err(Trouble::Full),
            end if end > (self.limits.of_process)() => return Err(Trouble::System(Errno::EFBIG)),
            _ => {}
        }
        let written = file.write_vectored(&parts.map(IoSlice::new))?;
        let start = file.stream_position()?.saturating_sub(written as u64);
        if written < len {
            file.set_len(start)?;
            return Err(Trouble::System(Errno::ENOSPC));
        }
        Ok((start == 0) == (size == 0))
    }
}

fn open_or_replace(path: &Path) -> Result<File, Trouble> {
    let is_new = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        Err(error) => return Err(error.into()),
        Ok(found) if found.is_symlink() => return Err(Trouble::SymbolicLink),
        Ok(found) if !found.is_file() => return Err(Trouble::NotRegular),
        Ok(found) if is_ours(&found) => false,
        // Not emptied, because others may own it, have it open or have linked to it.
        Ok(_) => fs::remove_file(path).map(|()| true)?,
    };
    let _placeholders = occupy_standard_descriptors();
    let mut options = OpenOptions::new();
    options.append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.create_new(is_new).open(path)?;
    let opened = file.metadata()?;
    if !is_new && !is_ours(&opened) {
        return Err(Trouble::Replaced);
    }
    MADE.iter().zip(identity(&opened)).for_each(|(part, value)| part.store(value, Relaxed));
    Ok(file)
}

/// If the program has closed stdout or stderr, the file would take its number and get its text.
fn occupy_standard_descriptors() -> [Option<File>; 3] {
    [(); 3].map(|()| File::open("/").ok().filter(|root| root.as_raw_fd() <= libc::STDERR_FILENO))
}
