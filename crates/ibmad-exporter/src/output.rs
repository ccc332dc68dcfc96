//! Where a sweep's metrics go, and how a signal ends the program without cutting them short.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::http::Server;
use crate::metrics::Snapshot;
use crate::options::Options;

/// This lock is held while metrics are being written, and the program does not end meanwhile.
static WRITING: Mutex<()> = Mutex::new(());

/// Makes SIGTERM and SIGINT end the program, a daemon with status 0. A sweep that is under way is
/// dropped, since it would show healthy ports as failed.
pub fn exit_on_signal(is_daemon: bool) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let signal = signals.forever().next();
        let _writing = WRITING.lock();
        if let Some(signal) = signal.filter(|_| !is_daemon) {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        // Exit handlers must not run while the main thread is still inside libibumad.
        signal_hook::low_level::exit(0)
    })?;
    Ok(())
}

pub struct Output {
    server: Option<Server>,
    file: Option<PathBuf>,
    has_written_file: bool,
}

impl Output {
    pub fn open(options: &Options) -> Result<Output> {
        let mut output =
            Output { server: None, file: options.output_file.clone(), has_written_file: false };
        if let Some(address) = options.listen {
            let (server, bound) =
                Server::start(address).with_context(|| format!("cannot listen on {address}"))?;
            crate::log(format_args!("serving http://{bound}/metrics"));
            output.server = Some(server);
        }
        Ok(output)
    }

    pub fn publish(&mut self, snapshot: Snapshot) -> Result<()> {
        let snapshot = Arc::new(snapshot);
        if let Some(server) = &self.server {
            server.publish(snapshot.clone());
        }
        let _writing = WRITING.lock();
        match &self.file {
            Some(path) => match replace(path, &snapshot)
                .with_context(|| format!("cannot write {}", path.display()))
            {
                Ok(()) => self.has_written_file = true,
                // A daemon outlasts a disk that fills up, but a file that never could be written is
                // a mistake.
                Err(error) if self.has_written_file => crate::log(format_args!("{error:#}")),
                Err(error) => return Err(error),
            },
            None if self.server.is_none() => {
                let mut out = io::stdout().lock();
                snapshot
                    .write_to(&mut out)
                    .and_then(|()| out.flush())
                    .context("cannot write the metrics")?;
            }
            None => {}
        }
        Ok(())
    }
}

/// A reader sees the old file or the new one, whole. node_exporter passes over the temporary file,
/// whose name does not end in `.prom`.
fn replace(path: &Path, snapshot: &Arc<Snapshot>) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    snapshot.write_to(file.as_file_mut())?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}
