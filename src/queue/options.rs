//! A queue's limits. `docs/queue.md` gives the reason for each default.

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Requests in flight, not counting overdue ones.
    pub window: usize,
    /// The SMPs among those.
    pub smp_window: usize,
    /// Requests in flight to one destination, overdue or not.
    pub per_destination: usize,
    pub overdue_window: usize,
    pub fails_fast: bool,
    /// In bytes.
    pub max_reply: usize,
}

impl Options {
    /// The kernel drops replies when about 200,000 are unread, and both windows must fit.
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
        }
    }
}
