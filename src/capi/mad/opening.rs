//! The steps of opening a port, with the warning that each failure has always had.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::sync::Arc;

use super::register::register_client;
use crate::capi::boundary::{Port, items};
use crate::capi::log::{Cause, say};
use crate::capi::{environment, report};
use crate::error::{Error, Result};
use crate::memory::try_arc;
use crate::umad::{self, OpenFailure, PortName, Refusal, Umad};
use crate::wire::Class;

const TOO_MANY_CLASSES: c_int = 256;

/// The step at which opening failed.
#[derive(Clone, Copy)]
pub enum OpenStep {
    Classes(c_int),
    Library,
    Device { needs_smi: bool },
    Client(c_int),
}

pub struct FailedStep(pub OpenStep, pub Error);

/// What the program asks to have opened.
pub struct Opening<'a> {
    pub name: PortName,
    classes: Result<&'a [c_int], c_int>,
}

pub type Half = Option<(Arc<Port>, PortName)>;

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
        Self {
            name: PortName { device: device.map(CStr::to_owned), number },
            classes: classes.ok_or(count),
        }
    }

    pub fn single(&self) -> Result<Arc<Port>, FailedStep> {
        let classes = self.prepare()?;
        let port = open(&self.name)
            .map_err(|refusal| FailedStep(OpenStep::Device { needs_smi: false }, refusal.error))?;
        for &class in classes {
            add_client(Some(&port), class)?;
        }
        Ok(port)
    }

    /// The SMI half and the GSI half.
    pub fn pair(&self, needs_smi: bool) -> Result<(Half, Half), FailedStep> {
        let classes = self.prepare()?;
        let (smi, gsi) = self
            .open_halves(needs_smi)
            .map_err(|error| FailedStep(OpenStep::Device { needs_smi }, error))?;
        for &class in classes {
            let is_smp = Class::try_from(class).is_ok_and(Class::is_smp);
            let half = if is_smp && smi.is_some() { &smi } else { &gsi };
            add_client(half.as_ref().map(|(port, _)| &**port), class)?;
        }
        Ok((smi, gsi))
    }

    /// Prints the usual warning for a failure, under the entry point's name.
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
                let device = self.name.device.as_deref().unwrap_or(c"(nil)").to_string_lossy();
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
        let failure = match step {
            OpenStep::Library => OpenFailure::to_opening(&self.name, false, error.errno()),
            OpenStep::Device { needs_smi } => {
                OpenFailure::to_opening(&self.name, needs_smi, error.errno())
            }
            OpenStep::Client(class) if Class::try_from(class).is_ok_and(Class::is_smp) => {
                OpenFailure::to_subnet_management(&self.name, error.errno())
            }
            OpenStep::Client(_) | OpenStep::Classes(_) => None,
        };
        if let Some(failure) = failure {
            say!(Warning, "libibmad", "{failure}");
        }
    }

    fn prepare(&self) -> Result<&[c_int], FailedStep> {
        let classes =
            self.classes.map_err(|count| FailedStep(OpenStep::Classes(count), Error::Invalid))?;
        umad::init().map_err(|error| FailedStep(OpenStep::Library, error))?;
        environment::apply_retries();
        Ok(classes)
    }

    fn open_halves(&self, needs_smi: bool) -> Result<(Half, Half)> {
        let warn = |what: &str, name: &PortName, refusal: Refusal| {
            say!(
                Warning,
                "get_smi_gsi_pair",
                "Can't open {what}UMAD port ({}) ({name})",
                Cause(refusal.code)
            );
            refusal.error
        };
        let open_half = |name: Option<PortName>| match name {
            Some(name) => {
                open(&name).map(|port| (port, name.clone())).map_err(|refusal| (name, refusal))
            }
            None => Err((PortName { device: Some(c"".into()), number: 0 }, Refusal::NO_DEVICE)),
        };
        let pair = self.name.pair(needs_smi).map_err(|refusal| warn("", &self.name, refusal))?;
        let smi = match open_half(pair.smi) {
            Err((name, refusal)) if needs_smi => return Err(warn("SMI ", &name, refusal)),
            smi => smi.ok(),
        };
        let gsi = open_half(pair.gsi).map_err(|(name, refusal)| warn("GSI ", &name, refusal))?;
        Ok((smi, Some(gsi)))
    }
}

fn open(name: &PortName) -> Result<Arc<Port>, Refusal> {
    let mut device = Umad::open(name)?;
    if let Some(file) = environment::variable("LIBIBMAD_CAPTURE") {
        device.capture_to(&file);
    }
    Port::new(device, report::event).and_then(try_arc).map_err(|_| Refusal::NO_MEMORY)
}

fn add_client(port: Option<&Port>, class: c_int) -> Result<(), FailedStep> {
    let rmpp_version = u8::from(Class::try_from(class) == Ok(Class::SA));
    let port = port.filter(|_| Class::try_from(class).is_ok()).ok_or(Error::Invalid);
    let added =
        port.and_then(|port| register_client(class, rmpp_version, |client| port.register(client)));
    added.map(drop).map_err(|error| FailedStep(OpenStep::Client(class), error))
}

impl fmt::Display for PortName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}:{}",
            self.device.as_deref().unwrap_or(c"(null)").to_string_lossy(),
            self.number
        )
    }
}
