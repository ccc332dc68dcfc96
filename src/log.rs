//! Writes the lines for the operator. They go through C's `stderr`, to stay in order with the
//! program's own.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use super::atomic_pair::AtomicPair;
use super::frame;
use ibmad_engine::error::Errno;
use ibmad_engine::text::{Line, Lossy};

/// Programs write this variable directly, so it is read afresh each time.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static ibdebug: AtomicI32 = AtomicI32::new(0);

pub static SHOW_ERRORS: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static stderr: *mut libc::FILE;
    pub static stdout: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn fputs_unlocked(text: *const c_char, stream: *mut libc::FILE) -> c_int;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// The process is about to exit.
    Panic,
    /// These lines are always shown.
    Warning,
    /// These are shown after `madrpc_show_errors(1)`, or with `ibdebug`.
    Error,
    /// These are shown with `ibdebug`.
    Debug,
    /// These are shown with `ibdebug` above 1.
    Packets,
}

impl Level {
    #[inline]
    pub fn is_shown(self) -> bool {
        match self {
            Self::Panic | Self::Warning => true,
            Self::Error => SHOW_ERRORS.load(Relaxed) || Self::Debug.is_shown(),
            Self::Debug => ibdebug.load(Relaxed) != 0,
            Self::Packets => ibdebug.load(Relaxed) > 1,
        }
    }

    fn priority(self) -> c_int {
        match self {
            Self::Panic => libc::LOG_CRIT,
            Self::Warning => libc::LOG_WARNING,
            Self::Error => libc::LOG_NOTICE,
            Self::Debug | Self::Packets => libc::LOG_DEBUG,
        }
    }
}

/// `say!(Level, tag, format…)` logs a line if its level is shown. Exporters match the tags and the
/// texts of the lines, so neither may change.
macro_rules! say {
    ($level:ident, $tag:expr, $($text:tt)*) => {
        if $crate::log::Level::$level.is_shown() {
            $crate::log::line($crate::log::Level::$level, $tag, format_args!($($text)*));
        }
    };
}
pub(super) use say;

/// This is the type `madx_log_fn *` of `madx.h`.
pub type LogFunction = Option<unsafe extern "C" fn(*mut c_void, c_int, *const c_char)>;

/// The program's log function, or null, and its context.
static HANDLER: AtomicPair = AtomicPair::new();

/// # Safety
/// Any thread may call `function` with `context`, until both are replaced.
pub unsafe fn set_handler(function: LogFunction, context: *mut c_void) {
    HANDLER.swap([function.map_or(null_mut(), |function| function as *mut c_void), context]);
}

#[cold]
pub fn line(level: Level, tag: &str, message: fmt::Arguments) {
    let [function, context] = HANDLER.load();
    // SAFETY: `set_handler` stored a `LogFunction` here, and null is `None`.
    let function = unsafe { std::mem::transmute::<*mut c_void, LogFunction>(function) };
    let prefix = if level == Level::Panic { "ibpanic" } else { "ibwarn" };
    let line = Line::<1024>::new(|text| {
        text.within(text.room() - 1, |text| {
            let _ = write!(text, "{prefix}: [{}] {tag}: {message}", std::process::id());
        });
        text.push(if function.is_none() { "\n" } else { "" });
    });
    match function {
        // SAFETY: a `Line` is terminated.
        None => frame::run(|| unsafe { print(line.as_ptr()) }),
        // The program's function may take any time, and must not hold up its signals.
        Some(function) => frame::with_signals(&mut || {
            // SAFETY: `set_handler` got this function with this context, for any thread to call.
            let call = || unsafe { function(context, level.priority(), line.as_ptr()) };
            unless_nested_twice(line.as_ptr().addr(), call)
        }),
    }
}

/// Writes to `stderr` with signals open, since a pipe may be full. `fprintf` would unlock the
/// stream after a jump by itself, but glibc takes 8 KB of stack for it on an unbuffered stream.
///
/// # Safety
/// `line` is terminated.
unsafe fn print(line: *const c_char) {
    // SAFETY: `stderr` is always a stream. Its lock is listed just while this thread holds it.
    unsafe {
        let stream = stderr;
        if ftrylockfile(stream) != 0 {
            return frame::with_signals(&mut || _ = libc::fputs(line, stream));
        }
        let listing = frame::own(stream.cast(), |stream, _| funlockfile(stream.cast()));
        frame::with_signals(&mut || _ = fputs_unlocked(line, stream));
        listing.inspect(|listing| listing.withdraw());
        funlockfile(stream);
    }
}

/// Calls the program's log function, unless this thread is already inside it twice: a function
/// whose own calls of the library fail must not recurse without end. A counter would stay raised
/// after the function has left by `longjmp`. So each call is known by `frame`, an address on its
/// stack, and only a call that lies further up the stack can still be running.
fn unless_nested_twice(frame: usize, call_handler: impl FnOnce()) {
    thread_local! {
        static FRAMES: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
    }
    let running = FRAMES.get().map(|earlier| if earlier > frame { earlier } else { 0 });
    match running {
        [0, _] => FRAMES.set([frame, 0]),
        [outer, 0] => FRAMES.set([outer, frame]),
        _ => return,
    }
    call_handler();
    FRAMES.set(running);
}

/// This displays an `errno` in the words of `strerror`.
pub struct Cause(pub Errno);

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut words = [0u8; 128];
        // SAFETY: the buffer has the size given.
        unsafe { libc::strerror_r(self.0 as c_int, words.as_mut_ptr().cast(), words.len()) };
        Lossy(CStr::from_bytes_until_nul(&words).unwrap_or_default().to_bytes()).fmt(out)
    }
}
