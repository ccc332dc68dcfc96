//! Creates the capture file and appends records to it.
//!
//! The process usually runs as root, and the file often lies in a folder that other users can write
//! to. So nothing is ever written to a file that this process did not create.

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

/// The [`identity`] of the capture file that this process created last, by which the next port
/// recognises the file. A descriptor cannot be kept for that purpose, because a daemon may close
/// all its descriptors between closing one port and opening the next.
static MADE: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

fn identity(file: &Metadata) -> [u64; 3] {
    [file.dev(), file.ino(), file.uid().into()]
}

/// Returns whether this process created the file.
///
/// Someone else's new file can get the inode of ours after ours was removed. So an empty file
/// counts as ours only if nobody but its owner has access to it.
fn is_ours(file: &Metadata) -> bool {
    identity(file) == MADE.each_ref().map(|part| part.load(Relaxed))
        && (file.len() > 0 || file.mode() & 0o077 == 0)
}

pub struct Limits {
    /// The largest size that the user allows the file to reach, in bytes.
    pub size: u64,
    /// Returns the process's RLIMIT_FSIZE. A write past that limit would make the kernel end the
    /// process with SIGXFSZ.
    pub of_process: fn() -> u64,
}

pub struct CaptureFile {
    file: File,
    limits: Limits,
}

impl CaptureFile {
    /// Opens the file at `path` for appending if this process created it, and otherwise puts a new
    /// file there.
    pub fn open(path: &Path, limits: Limits) -> Result<Self, Trouble> {
        let capture = Self { file: locked(|| open_or_replace(path))?, limits };
        // Appending nothing writes the pcap header to a new file. A failure does not fail the open,
        // because a file that is full now may be emptied later.
        capture.append([&[]; 3]).unwrap_or_else(Trouble::note);
        Ok(capture)
    }

    /// Appends the whole record or none of it. Nothing is buffered, so a crash loses no record.
    ///
    /// An empty file gets the pcap header first, since logrotate may empty the file at any time.
    pub fn append(&self, record: [&[u8]; 3]) -> Result<(), Trouble> {
        locked(|| {
            // The file can change between reading its size and writing: logrotate may empty it, or
            // a forked process may write the header. It then has no header, or two. In both cases
            // it has only just been started, so it is emptied and the record is written again.
            while !self.write_at_end(record)? {
                self.file.set_len(0)?;
            }
            Ok(())
        })
    }

    /// Writes the record, after the pcap header if the file is empty. Returns false if another
    /// process interfered, so that the file now has no header or two.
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
        // A file that is not ours is removed and not just emptied, because another user may own it,
        // have it open or have a hard link to it.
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

/// Fills whichever of the descriptors 0 to 2 are closed, until the result is dropped.
///
/// Otherwise, in a program that has closed stdout or stderr, the capture file would get that
/// descriptor's number, and the program's output would go into the capture.
fn occupy_standard_descriptors() -> [Option<File>; 3] {
    [(); 3].map(|()| File::open("/").ok().filter(|root| root.as_raw_fd() <= libc::STDERR_FILENO))
}
