//! From which end of the program's list a sweep takes its live destinations.
//!
//! Dead nodes tend to be neighbours in a list, as they are in their rack, and a queue finds only a
//! window of them in each timeout. So when they hold a sweep up, it turns to the list's other end.
//! There are two signs of that: a whole window of destinations falls silent in a row, or the
//! program cancels the sweep before half way, which it may do before any request has timed out.

/// The state of that rule for the requests of one QP.
#[derive(Default)]
pub struct Direction {
    /// Whether sweeps begin at the list's far end.
    starts_at_far_end: bool,
    /// Whether the last sweep was cancelled, rather than run to its end.
    was_cancelled: bool,
    /// How many requests to live destinations have begun in this sweep.
    begun: usize,
    /// How many destinations have fallen silent in this sweep since any answered.
    silent_in_a_row: usize,
}

impl Direction {
    /// Notes that a request to a live destination is about to begin, and says whether to reverse
    /// the order of the waiting destinations first.
    pub fn note_request(&mut self) -> bool {
        self.begun = self.begun.saturating_add(1);
        self.starts_at_far_end && self.begun == 1
    }

    /// Notes that a destination has fallen silent, and says whether to reverse that order now.
    pub fn note_silence(&mut self, window: usize) -> bool {
        self.silent_in_a_row += 1;
        self.silent_in_a_row == window
    }

    pub fn note_answer(&mut self) {
        self.silent_in_a_row = 0;
    }

    /// Notes a cancel that came while this many live destinations were still waiting for a turn.
    pub fn note_cancel(&mut self, waiting: usize) {
        let was_held_up = self.begun > 0 && waiting > self.begun;
        let starts_at_far_end = self.starts_at_far_end != was_held_up;
        *self = Self { starts_at_far_end, was_cancelled: true, ..Self::default() };
    }

    pub fn was_cancelled(&self) -> bool {
        self.was_cancelled
    }

    /// Notes that the queue has nothing left. After a sweep that was not cancelled, the next one
    /// begins at the start of the list again.
    pub fn note_idle(&mut self) {
        if self.begun > 0 {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Begins this many requests, and says whether their order was reversed.
    fn sweep(direction: &mut Direction, begun: usize) -> bool {
        let reversals = (0..begun).filter(|_| direction.note_request()).count();
        assert!(reversals <= 1);
        reversals == 1
    }

    #[test]
    fn the_end_changes_after_each_sweep_that_reached_less_than_half() {
        let mut direction = Direction::default();
        let sweeps = [(8, 9), (9, 9), (0, 9), (8, 9), (9, 8)].map(|(begun, left)| {
            let was_reversed = sweep(&mut direction, begun);
            direction.note_cancel(left);
            direction.note_idle();
            was_reversed
        });
        assert_eq!(sweeps, [false, true, false, true, false]);
    }

    #[test]
    fn after_a_whole_sweep_the_next_begins_at_the_first() {
        let mut direction = Direction { starts_at_far_end: true, ..Direction::default() };
        assert!(sweep(&mut direction, 3));
        direction.note_idle();
        assert!(!sweep(&mut direction, 3));
    }
}
