//! The reasons why MADs are not being recorded.
//!
//! Only the first reason in a process is reported, and only once. It is stored here until a C entry
//! point is about to return, because the program's log handler may call back into the library.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::error::{Errno, errno_from};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    SymbolicLink,
    NotRegular,
    /// Another file took the place of ours while it was being opened.
    Replaced,
    /// The next record would take the file past the size that the user allows.
    Full,
    System(Errno),
}

/// Holds [`NONE`] at first, then the code of the first trouble, and [`TOLD`] once that has been
/// reported.
static FIRST: AtomicI32 = AtomicI32::new(NONE);
const NONE: i32 = 0;
const TOLD: i32 = -1;

impl Trouble {
    pub(super) fn note(self) {
        let _ = FIRST.compare_exchange(NONE, self.code(), Relaxed, Relaxed);
    }

    fn code(self) -> i32 {
        match self {
            Self::SymbolicLink => -2,
            Self::NotRegular => -3,
            Self::Replaced => -4,
            Self::Full => -5,
            Self::System(errno) => errno as i32,
        }
    }

    fn with_code(code: i32) -> Self {
        let mut own =
            [Self::SymbolicLink, Self::NotRegular, Self::Replaced, Self::Full].into_iter();
        own.find(|trouble| trouble.code() == code).unwrap_or(Self::System(errno_from(code)))
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::System(errno_from(error.raw_os_error().unwrap_or(0)))
    }
}

/// Returns the first trouble of this process, if there is one and no earlier call has returned it.
#[inline]
pub fn new_trouble() -> Option<Trouble> {
    let take = |code| (code != NONE && code != TOLD).then_some(TOLD);
    FIRST.fetch_update(Relaxed, Relaxed, take).ok().map(Trouble::with_code)
}
