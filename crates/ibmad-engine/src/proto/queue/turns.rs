//! The order in which destinations take turns. Those that are ready to send wait in four groups,
//! by the QP of their next request and by their health.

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

    pub fn then_other(self) -> [Self; 2] {
        [self, self.other()]
    }

    pub fn other(self) -> Self {
        if self == Self::Smi { Self::Gsi } else { Self::Smi }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Live,
    /// The destination has left a request unanswered, and has answered nothing since. It gets one
    /// request at a time, after the live destinations.
    Silent,
}

#[derive(Clone, Copy)]
pub struct Group(pub Qp, pub Health);

impl Group {
    pub const ALL: [Self; 4] = [
        Self(Qp::Smi, Health::Live),
        Self(Qp::Gsi, Health::Live),
        Self(Qp::Smi, Health::Silent),
        Self(Qp::Gsi, Health::Silent),
    ];

    fn index(self) -> usize {
        self.0 as usize + 2 * self.1 as usize
    }

    /// Returns the bit that stands for this group in a set of groups.
    pub fn bit(self) -> u8 {
        1 << self.index()
    }
}

/// The ids of each group's destinations, with the one whose turn is next at the front.
#[derive(Default)]
pub struct Turns {
    groups: [VecDeque<Id>; Group::ALL.len()],
    capacity: usize,
}

impl Turns {
    /// Makes room for this many destinations in each group, so that joining one cannot fail.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if count > self.capacity {
            let capacity = count + count / 4;
            for group in &mut self.groups {
                group.try_reserve_exact(capacity - group.len())?;
            }
            self.capacity = capacity;
        }
        Ok(())
    }
}

impl Index<Group> for Turns {
    type Output = VecDeque<Id>;

    fn index(&self, group: Group) -> &VecDeque<Id> {
        &self.groups[group.index()]
    }
}

impl IndexMut<Group> for Turns {
    fn index_mut(&mut self, group: Group) -> &mut VecDeque<Id> {
        &mut self.groups[group.index()]
    }
}
