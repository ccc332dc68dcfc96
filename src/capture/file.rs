//! The capture file. Root writes it, often in a folder where others can write too.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{Error, ErrorKind, Result, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::pcap;

/// The file that this process made. No descriptor is kept: between two ports a daemon may close all.
static MADE: Mutex<Option<Identity>> = Mutex::new(None);

#[derive(PartialEq, Eq)]
struct Identity {
    device: u64,
    inode: u64,
    owner: u32,
}

impl Identity {
    fn of(file: &Metadata) -> Option<Self> {
        Some(Self { device: file.dev(), inode: file.ino(), owner: file.uid() })
    }
}

pub struct CaptureFile {
    file: File,
    size_limit: u64,
}

impl CaptureFile {
    /// Goes on with the file that this process made, or else makes a new one.
    pub fn open(path: &Path, size_limit: u64) -> Result<Self> {
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        let mut options = OpenOptions::new();
        options.append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
            Ok(found) if found.is_symlink() => return Err(Error::other("it is a symbolic link")),
            Ok(found) if !found.is_file() => return Err(Error::other("it is not a regular file")),
            Ok(found) if Identity::of(&found) == *made && found.len() > 0 => {
                let file = options.open(path)?;
                return match Identity::of(&file.metadata()?) == *made {
                    true => Ok(Self { file, size_limit }),
                    false => Err(Error::other("it was replaced while being opened")),
                };
            }
            // Not emptied, because others may own it, have it open or have linked to it.
            Ok(_) => fs::remove_file(path)?,
        }
        let new = Self { file: options.create_new(true).open(path)?, size_limit };
        new.append(&pcap::file_header())?;
        *made = Identity::of(&new.file.metadata()?);
        Ok(new)
    }

    /// All or nothing, in one unbuffered write: threads cannot interleave, and a crash loses nothing.
    pub fn append(&self, record: &[u8]) -> Result<()> {
        let size = self.file.metadata()?.len();
        // Past its limit the kernel would end the process with SIGXFSZ.
        if size + record.len() as u64 > self.size_limit {
            return Err(Error::from_raw_os_error(libc::EFBIG));
        }
        if (&self.file).write(record)? < record.len() {
            self.file.set_len(size)?;
            return Err(Error::from_raw_os_error(libc::ENOSPC));
        }
        Ok(())
    }
}
