//! At which end of its list a sweep begins.
//!
//! Dead nodes are neighbours in a list, as in their rack, and the SMP window finds them only a few
//! at a time. A program that cancels each sweep would not get past them for many sweeps.

#[derive(Default)]
pub struct SweepStart {
    is_at_far_end: bool,
    /// How many requests to live destinations have begun in this sweep.
    begun: usize,
}

impl SweepStart {
    /// A request to a live destination is to begin. This says whether to reverse their line first.
    pub fn note_request(&mut self) -> bool {
        self.begun = self.begun.saturating_add(1);
        self.is_at_far_end && self.begun == 1
    }

    /// After a sweep that has reached less than half, the next begins at the other end.
    pub fn note_cancel(&mut self, still_in_line: usize) {
        self.is_at_far_end ^= self.begun > 0 && still_in_line > self.begun;
        self.begun = 0;
    }

    /// The queue has nothing left. A sweep that got there without a cancel was not held up.
    pub fn note_idle(&mut self) {
        if self.begun > 0 {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a sweep of `begun` requests was reversed.
    fn sweep(start: &mut SweepStart, begun: usize) -> bool {
        let reversals = (0..begun).filter(|_| start.note_request()).count();
        assert!(reversals <= 1);
        reversals == 1
    }

    #[test]
    fn the_end_changes_after_each_sweep_that_reached_less_than_half() {
        let mut start = SweepStart::default();
        let sweeps = [(8, 9), (9, 9), (0, 9), (8, 9), (9, 8)].map(|(begun, left)| {
            let was_reversed = sweep(&mut start, begun);
            start.note_cancel(left);
            start.note_idle();
            was_reversed
        });
        assert_eq!(sweeps, [false, true, false, true, false]);
    }

    #[test]
    fn after_a_whole_sweep_the_next_begins_at_the_first() {
        let mut start = SweepStart { is_at_far_end: true, begun: 0 };
        assert!(sweep(&mut start, 3));
        start.note_idle();
        assert!(!sweep(&mut start, 3));
    }
}
