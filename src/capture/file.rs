//! The capture file. Root writes it, often in a folder where others can write too.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{Error, ErrorKind, Result, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use super::pcap;

/// No descriptor is kept here: between two ports a daemon may close them all.
static MADE: Mutex<Option<Made>> = Mutex::new(None);

/// The latest file, and the lock under which one process writes it. A forked child takes a new
/// lock, since the thread that held its parent's is gone.
struct Made {
    file: Identity,
    process: u32,
    writing: Arc<Mutex<()>>,
}

#[derive(PartialEq, Eq)]
struct Identity {
    device: u64,
    inode: u64,
    owner: u32,
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), owner: file.uid() }
    }
}

pub struct CaptureFile {
    file: File,
    size_limit: fn() -> u64,
    writing: Arc<Mutex<()>>,
}

impl CaptureFile {
    /// Goes on with the file that this process made, or else makes a new one.
    pub fn open(path: &Path, size_limit: fn() -> u64) -> Result<Self> {
        let (mut made, process) =
            (MADE.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        let is_ours =
            |file: &Metadata| made.as_ref().is_some_and(|made| made.file == Identity::of(file));
        let is_new = match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(error) => return Err(error),
            Ok(found) if found.is_symlink() => return Err(Error::other("it is a symbolic link")),
            Ok(found) if !found.is_file() => return Err(Error::other("it is not a regular file")),
            Ok(found) if is_ours(&found) && found.len() > 0 => false,
            // Not emptied, because others may own it, have it open or have linked to it.
            Ok(_) => fs::remove_file(path).map(|()| true)?,
        };
        let mut options = OpenOptions::new();
        options.append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = options.create_new(is_new).open(path)?;
        let opened = file.metadata()?;
        if !is_new && !is_ours(&opened) {
            return Err(Error::other("it was replaced while being opened"));
        }
        let writing = made
            .take()
            .filter(|made| made.process == process)
            .map_or_else(Arc::default, |made| made.writing);
        *made = Some(Made { file: Identity::of(&opened), process, writing: Arc::clone(&writing) });
        let capture = Self { file, size_limit, writing };
        if is_new {
            capture.append(&pcap::file_header())?;
        }
        Ok(capture)
    }

    /// All or nothing, and unbuffered, so that a crash loses nothing.
    pub fn append(&self, record: &[u8]) -> Result<()> {
        let _alone = self.writing.lock();
        let size = self.file.metadata()?.len();
        // Past its limit the kernel would end the process with SIGXFSZ.
        if size + record.len() as u64 > (self.size_limit)() {
            return Err(Error::from_raw_os_error(libc::EFBIG));
        }
        if (&self.file).write(record)? < record.len() {
            self.file.set_len(size)?;
            return Err(Error::from_raw_os_error(libc::ENOSPC));
        }
        Ok(())
    }
}
