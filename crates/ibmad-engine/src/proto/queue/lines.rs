//! The lines in which destinations wait for their turn: one for each QP and health.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use crate::error::Result;
use crate::memory::Id;
use crate::wire::Class;

/// The QP that a request goes to. SMPs wait apart from the rest, so that their small window holds
/// up nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Qp {
    Smi,
    #[default]
    Gsi,
}

impl Qp {
    pub fn of(class: Class) -> Self {
        if class.is_smp() { Self::Smi } else { Self::Gsi }
    }

    /// This one, and then the other.
    pub fn first(self) -> [Self; 2] {
        [self, self.other()]
    }

    pub fn other(self) -> Self {
        if self == Self::Smi { Self::Gsi } else { Self::Smi }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Live,
    /// It gets one request at a time, after the live ones.
    Silent,
}

#[derive(Clone, Copy)]
pub struct Line(pub Qp, pub Health);

impl Line {
    pub const ALL: [Self; 4] = [
        Self(Qp::Smi, Health::Live),
        Self(Qp::Gsi, Health::Live),
        Self(Qp::Smi, Health::Silent),
        Self(Qp::Gsi, Health::Silent),
    ];

    fn index(self) -> usize {
        self.0 as usize + 2 * self.1 as usize
    }

    pub fn bit(self) -> u8 {
        1 << self.index()
    }
}

#[derive(Default)]
pub struct Lines {
    all: [VecDeque<Id>; Line::ALL.len()],
    capacity: usize,
}

impl Lines {
    /// Makes room for this many in each, so that joining one cannot fail.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if count > self.capacity {
            let capacity = count + count / 4;
            for line in &mut self.all {
                line.try_reserve_exact(capacity - line.len())?;
            }
            self.capacity = capacity;
        }
        Ok(())
    }
}

impl Index<Line> for Lines {
    type Output = VecDeque<Id>;

    fn index(&self, line: Line) -> &VecDeque<Id> {
        &self.all[line.index()]
    }
}

impl IndexMut<Line> for Lines {
    fn index_mut(&mut self, line: Line) -> &mut VecDeque<Id> {
        &mut self.all[line.index()]
    }
}
