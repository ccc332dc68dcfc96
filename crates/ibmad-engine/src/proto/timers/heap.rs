//! Timers that are set in any order: a binary heap that knows where each id is.

use crate::error::Result;
use crate::memory::Id;
use crate::time::Time;

const UNSET: u32 = u32::MAX;

#[derive(Default)]
pub struct Heap {
    heap: Vec<(Time, Id)>,
    positions: Vec<u32>,
}

impl Heap {
    /// Makes room for the ids up to this one.
    pub fn reserve(&mut self, id: Id) -> Result<()> {
        let len = id as usize + 1;
        if len > self.positions.len() {
            self.heap.try_reserve(len - self.heap.len())?;
            self.positions.try_reserve(len - self.positions.len())?;
            self.positions.resize(len, UNSET);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.heap.len()
    }

    pub fn first(&self) -> Option<(Time, Id)> {
        self.heap.first().copied()
    }

    /// The id must not be in it.
    pub fn insert(&mut self, id: Id, time: Time) {
        self.heap.push((time, id));
        self.sift(self.heap.len() - 1, (time, id));
    }

    pub fn remove(&mut self, id: Id) {
        let position = std::mem::replace(&mut self.positions[id as usize], UNSET);
        if position != UNSET {
            if let Some(last) = self.heap.pop().filter(|last| last.1 != id) {
                self.sift(position as usize, last);
            }
        }
    }

    /// Puts `entry` where it belongs, starting from the free position `at`.
    fn sift(&mut self, mut at: usize, entry: (Time, Id)) {
        while at > 0 && entry.0 < self.heap[(at - 1) / 2].0 {
            self.place(at, self.heap[(at - 1) / 2]);
            at = (at - 1) / 2;
        }
        loop {
            let child = match self.heap.get(2 * at + 1..) {
                Some([left, right, ..]) => 2 * at + 1 + usize::from(right.0 < left.0),
                Some([_]) => 2 * at + 1,
                _ => break,
            };
            if entry.0 <= self.heap[child].0 {
                break;
            }
            self.place(at, self.heap[child]);
            at = child;
        }
        self.place(at, entry);
    }

    fn place(&mut self, at: usize, entry: (Time, Id)) {
        self.heap[at] = entry;
        self.positions[entry.1 as usize] = at as u32;
    }
}
