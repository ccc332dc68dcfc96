//! A queue's limits. `docs/queue.md` gives the reason for each default.

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Requests in flight, not counting overdue ones.
    pub window: usize,
    /// SMPs in flight, overdue or not.
    pub smp_window: usize,
    /// Requests in flight to one destination, overdue or not.
    pub per_destination: usize,
    pub overdue_window: usize,
    pub fails_fast: bool,
    /// In bytes.
    pub max_reply: usize,
    /// For a request that names none; 0 takes the port's.
    pub timeout_ms: i32,
    /// 0 takes the port's.
    pub tries: u32,
    pub is_interruptible: bool,
}

impl Options {
    /// The kernel drops replies when about 200,000 are unread (`queue_packet` in Linux's
    /// `user_mad.c`), and both windows must fit.
    pub const LARGEST_WINDOW: u32 = 1 << 16;
}

impl Default for Options {
    fn default() -> Self {
        Self {
            window: 128,
            smp_window: 8,
            per_destination: 2,
            overdue_window: 128,
            fails_fast: true,
            max_reply: 256 << 20,
            timeout_ms: 0,
            tries: 0,
            is_interruptible: false,
        }
    }
}
