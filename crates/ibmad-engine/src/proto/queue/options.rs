//! A queue's limits. `docs/queue.md` gives the reason for each default.

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many requests may be in flight, not counting overdue ones.
    pub window: usize,
    /// How many SMPs may be in flight, overdue or not.
    pub smp_window: usize,
    /// How many requests may be in flight to one destination, overdue or not.
    pub per_destination: usize,
    /// How many overdue requests may be in flight besides.
    pub overdue_window: usize,
    /// Whether a request that has timed out ends the waiting ones of its destination and class.
    pub fails_fast: bool,
    /// The most bytes of data that a reply may have.
    pub max_reply: usize,
    /// The timeout of a request that names none. With 0, the port's timeout counts.
    pub timeout_ms: i32,
    /// The tries of each request. With 0, the port's tries count.
    pub tries: u32,
    /// Whether a signal ends the program's wait for a reply.
    pub is_interruptible: bool,
}

impl Options {
    /// The limit for each window. The kernel drops replies when about 200,000 are unread
    /// (`queue_packet` in Linux's `user_mad.c`), and the main and the overdue window together must
    /// stay below that.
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
