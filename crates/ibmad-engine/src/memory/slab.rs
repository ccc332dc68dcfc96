//! A table of values under small numbers, whose growth can fail.
//!
//! The `slab` crate does the same, but it has no `try_reserve`: it ends the process when it cannot
//! grow, where a C program must get ENOMEM.

use std::ops::{Index, IndexMut};

use crate::error::{Error, Result};

/// A value's place in a [`Slab`].
pub type Id = u32;

/// Values under small numbers. The number of a removed value is given to a later one.
pub struct Slab<T> {
    entries: Vec<Entry<T>>,
    /// The id of the first free entry, or the number of entries if none is free.
    free: Id,
    len: usize,
}

enum Entry<T> {
    Used(T),
    Free { next: Id },
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), free: 0, len: 0 }
    }
}

impl<T> Slab<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Makes room for one more value, and returns the id that it will get.
    #[inline]
    pub fn reserve(&mut self) -> Result<Id> {
        if self.len == self.entries.capacity() {
            self.grow()?;
        }
        Ok(self.free)
    }

    /// Grows by a quarter, because doubling could leave half of a large queue's memory unused.
    #[cold]
    fn grow(&mut self) -> Result<()> {
        let more = self.len / 4 + 2;
        if self.len + more >= Id::MAX as usize {
            return Err(Error::NoMemory);
        }
        Ok(self.entries.try_reserve_exact(more)?)
    }

    /// Adds a value, which cannot fail right after [`Self::reserve`].
    pub fn insert(&mut self, value: T) -> Result<Id> {
        self.insert_with(|| value)
    }

    /// Adds a large value, which `make` can then build in its place and not on the stack.
    #[inline]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Result<Id> {
        let id = self.reserve()?;
        if id as usize == self.entries.len() {
            self.entries.push(Entry::Free { next: id + 1 });
        }
        if let entry @ &mut Entry::Free { next } = &mut self.entries[id as usize] {
            *entry = Entry::Used(make());
            (self.free, self.len) = (next, self.len + 1);
        }
        Ok(id)
    }

    /// Drops a value in place.
    pub fn remove(&mut self, id: Id) {
        debug_assert!(self.get(id).is_some());
        self.entries[id as usize] = Entry::Free { next: self.free };
        (self.free, self.len) = (id, self.len - 1);
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        match self.entries.get(id as usize) {
            Some(Entry::Used(value)) => Some(value),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        match self.entries.get_mut(id as usize) {
            Some(Entry::Used(value)) => Some(value),
            _ => None,
        }
    }

    /// Returns a range that holds every id in use, for a loop that changes the slab.
    pub fn id_range(&self) -> std::ops::Range<Id> {
        0..self.entries.len() as Id
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.id_range().filter_map(|id| Some((id, self.get(id)?)))
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.get(id).expect("the id is in use")
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.get_mut(id).expect("the id is in use")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slab_uses_freed_ids_again_the_latest_first() {
        let mut slab = Slab::default();
        assert_eq!(["a", "b", "c"].map(|name| slab.insert(name).unwrap()), [0, 1, 2]);
        slab.remove(0);
        slab.remove(2);
        assert_eq!((slab.len(), slab.get(0).copied(), slab.reserve()), (1, None, Ok(2)));
        assert_eq!(["d", "e", "f"].map(|name| slab.insert(name).unwrap()), [2, 0, 3]);
        assert!(slab.iter().map(|(_, name)| *name).eq(["e", "b", "d", "f"]));
    }
}
