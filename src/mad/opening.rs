//! The steps of opening a port, with the warning that each failure has always had.
//!
//! Some are not inlined, so that only one of them at a time takes stack.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::register::register_client;
use crate::boundary::{Port, items};
use crate::log::{Cause, say};
use crate::process::CProgram;
use crate::{environment, forks, frame, report};
use ibmad_engine::error::{Error, Result};
use ibmad_engine::memory::{Arc, try_arc};
use ibmad_engine::umad::{self, OpenFailure, PortName, Refusal, Umad};
use ibmad_engine::wire::Class;

const TOO_MANY_CLASSES: c_int = 256;

/// The step at which opening failed.
#[derive(Clone, Copy)]
enum OpenStep {
    Classes(c_int),
    Library,
    Device { needs_smi: bool, refusal: Refusal },
    Client(c_int),
}

pub struct FailedStep(OpenStep, Error);

impl FailedStep {
    fn at_device(needs_smi: bool, refusal: Refusal) -> Self {
        Self(OpenStep::Device { needs_smi, refusal }, refusal.error)
    }
}

/// What the program asks to have opened.
pub struct Opening<'a> {
    pub name: PortName,
    classes: Result<&'a [c_int], c_int>,
}

/// A port of a pair.
pub struct Half {
    pub port: Arc<Port>,
    pub name: PortName,
}

impl Opening<'_> {
    /// # Safety
    /// `classes` is null, or holds `count` classes that do not change while the result lives.
    pub unsafe fn new(
        device: Option<&CStr>,
        number: c_int,
        classes: *const c_int,
        count: c_int,
    ) -> Self {
        let len = usize::try_from(count).ok().filter(|_| count < TOO_MANY_CLASSES);
        // SAFETY: `classes` is null or holds `count` classes.
        let classes = len.and_then(|len| unsafe { items(classes, len) }.ok());
        Self { name: PortName::new(device, number), classes: classes.ok_or(count) }
    }

    pub fn single(&self) -> Result<Arc<Port>, FailedStep> {
        frame::while_opening(|| {
            let classes = self.prepare()?;
            let port = open(&self.name).map_err(|refusal| FailedStep::at_device(false, refusal))?;
            classes.iter().try_for_each(|&class| add_client(&port, class))?;
            Ok(port)
        })
    }

    /// Opens the SMI half and the GSI half.
    pub fn pair(&self, needs_smi: bool) -> Result<[Half; 2], FailedStep> {
        frame::while_opening(|| {
            let classes = self.prepare()?;
            let [smi, gsi] = self
                .open_halves(needs_smi)
                .map_err(|refusal| FailedStep::at_device(needs_smi, refusal))?;
            let has_smi = smi.port.transport().descriptor() >= 0;
            for &class in classes {
                let is_smp = Class::try_from(class).is_ok_and(Class::is_smp);
                add_client(if is_smp && has_smi { &smi.port } else { &gsi.port }, class)?;
            }
            Ok([smi, gsi])
        })
    }

    /// Prints the usual warning for a failure, under the entry point's name.
    #[inline(never)]
    pub fn warn(&self, tag: &str, FailedStep(step, error): FailedStep) -> Error {
        match step {
            OpenStep::Classes(count) => say!(Warning, tag, "too many classes {count} requested"),
            OpenStep::Library => say!(Warning, tag, "can't init UMAD library"),
            OpenStep::Device { .. } => say!(Warning, tag, "can't open UMAD port ({})", self.name),
            OpenStep::Client(class) => {
                say!(Warning, tag, "client_register for mgmt {class} failed")
            }
        }
        self.explain(step, error);
        error
    }

    /// Ends the process, as `madrpc_init` does when it fails.
    pub fn exit(&self, FailedStep(step, error): FailedStep) -> ! {
        let (tag, cause) = ("madrpc_init", Cause(error.errno()));
        match step {
            OpenStep::Classes(count) => {
                say!(Panic, tag, "too many classes {count} requested: {cause}")
            }
            OpenStep::Library => say!(Panic, tag, "can't init UMAD library: {cause}"),
            OpenStep::Device { .. } => {
                let device = self.name.device_or("(nil)");
                say!(Panic, tag, "can't open UMAD port ({device}:{}): {cause}", self.name.number);
            }
            OpenStep::Client(class) => {
                say!(Panic, tag, "client_register for mgmt class {class} failed: {cause}")
            }
        }
        self.explain(step, error);
        std::process::exit(255)
    }

    /// Adds the cause and the cure, where they can be told.
    fn explain(&self, step: OpenStep, error: Error) {
        let failure = || match step {
            OpenStep::Library => {
                OpenFailure::to_opening(&self.name, false, Refusal { code: error.errno(), error })
            }
            OpenStep::Device { needs_smi, refusal } => {
                OpenFailure::to_opening(&self.name, needs_smi, refusal)
            }
            OpenStep::Client(class) if Class::try_from(class).is_ok_and(Class::is_smp) => {
                OpenFailure::to_subnet_management(&self.name, error.errno())
            }
            OpenStep::Client(_) | OpenStep::Classes(_) => None,
        };
        frame::while_opening(|| failure().inspect(|it| say!(Warning, "libibmad", "{it}")));
    }

    #[inline(never)]
    fn prepare(&self) -> Result<&[c_int], FailedStep> {
        let classes =
            self.classes.map_err(|count| FailedStep(OpenStep::Classes(count), Error::Invalid))?;
        umad::init().map_err(|error| FailedStep(OpenStep::Library, error))?;
        start_simulator_once();
        environment::apply_retries();
        forks::watch();
        Ok(classes)
    }

    fn open_halves(&self, needs_smi: bool) -> Result<[Half; 2], Refusal> {
        let warn = |what: &str, name: &PortName, refusal: Refusal| {
            let cause = Cause(refusal.code);
            say!(Warning, "get_smi_gsi_pair", "Can't open {what}UMAD port ({cause}) ({name})");
            refusal
        };
        let open_half = |name: Option<PortName>| match name {
            Some(name) => (open(&name), name),
            None => (Err(Refusal::NO_DEVICE), PortName::NONE),
        };
        let pair = self.name.pair(needs_smi).map_err(|refusal| warn("", &self.name, refusal))?;
        let smi = match open_half(pair.smi) {
            (Ok(port), name) => Half { port, name },
            (Err(refusal), name) if needs_smi => return Err(warn("SMI ", &name, refusal)),
            // Programs set the timeout and the M_Key of this half without checking that it is open.
            (Err(refusal), name) => Half { port: port_on(Umad::unopened(refusal))?, name },
        };
        let (gsi, name) = open_half(pair.gsi);
        Ok([smi, Half { port: gsi.map_err(|refusal| warn("GSI ", &name, refusal))?, name }])
    }
}

/// ibsim's preload starts its thread only once. This takes no lock, since a signal handler may jump
/// out of the start, and the next open then tries again.
fn start_simulator_once() {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if !HAS_STARTED.load(SeqCst) {
        frame::while_simulator_starts(umad::start_simulator);
        HAS_STARTED.store(true, SeqCst);
    }
}

fn open(name: &PortName) -> Result<Arc<Port>, Refusal> {
    open_device(name).and_then(port_on)
}

#[inline(never)]
fn open_device(name: &PortName) -> Result<Umad, Refusal> {
    let mut device = Umad::open(name)?;
    environment::with_capture_name(|file| {
        environment::capture_limit().inspect(|&size| device.capture_to(file, size));
    });
    Ok(device)
}

#[inline(never)]
fn port_on(mut device: Umad) -> Result<Arc<Port>, Refusal> {
    #[inline(never)]
    fn share(port: Result<Port>) -> Result<Arc<Port>, Refusal> {
        port.and_then(try_arc).map_err(|_| Refusal::NO_MEMORY)
    }
    device.process = &CProgram;
    share(Port::new(device, report::event))
}

#[inline(never)]
fn add_client(port: &Port, class: c_int) -> Result<(), FailedStep> {
    let added = Class::try_from(class).and_then(|known| {
        register_client(class, known.usual_rmpp_version(), |client| port.register(client))
    });
    added.map(drop).map_err(|error| FailedStep(OpenStep::Client(class), error))
}
