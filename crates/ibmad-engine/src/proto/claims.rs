//! The table of which request holds which TID.

use rustc_hash::FxHashMap;

use super::tid::TidKey;
use crate::error::Result;
use crate::memory::try_array;

/// The table has one place for each request that a queue's default windows allow in flight.
const PLACES: usize = 256;
/// The overflow map always has room for this many claims, so that the calls of a few threads
/// allocate nothing.
const FEW_DISPLACED: usize = 7;

/// Each claim lies in the place that the low bits of its TID name or, if that is taken, in the
/// overflow map `displaced`. TIDs are drawn in order, so most find their place free and need no
/// hash.
pub struct Claims<Owner> {
    places: Box<[Option<(TidKey, Owner)>; PLACES]>,
    displaced: FxHashMap<TidKey, Owner>,
}

fn place(key: TidKey) -> usize {
    key.tid() as usize % PLACES
}

impl<Owner: Copy> Claims<Owner> {
    pub fn new() -> Result<Self> {
        let mut claims = Self { places: try_array(None)?, displaced: FxHashMap::default() };
        claims.displaced.try_reserve(FEW_DISPLACED)?;
        Ok(claims)
    }

    #[inline]
    pub fn owner(&self, key: TidKey) -> Option<Owner> {
        match self.places[place(key)] {
            Some((held, owner)) if held == key => Some(owner),
            _ if self.displaced.is_empty() => None,
            _ => self.displaced_owner(key),
        }
    }

    #[cold]
    fn displaced_owner(&self, key: TidKey) -> Option<Owner> {
        self.displaced.get(&key).copied()
    }

    /// Adds a claim. The key must not have an owner yet.
    #[inline]
    pub fn insert(&mut self, key: TidKey, owner: Owner) -> Result<()> {
        match &mut self.places[place(key)] {
            free @ None => *free = Some((key, owner)),
            Some(_) => self.displace(key, owner)?,
        }
        Ok(())
    }

    #[cold]
    fn displace(&mut self, key: TidKey, owner: Owner) -> Result<()> {
        self.displaced.try_reserve(1)?;
        self.displaced.insert(key, owner);
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, key: TidKey) {
        if self.places[place(key)].take_if(|(held, _)| *held == key).is_none() {
            self.remove_displaced(key);
        }
    }

    #[cold]
    fn remove_displaced(&mut self, key: TidKey) {
        self.displaced.remove(&key);
    }

    pub fn retain(&mut self, mut stays: impl FnMut(TidKey, Owner) -> bool) {
        for place in self.places.iter_mut() {
            place.take_if(|&mut (key, owner)| !stays(key, owner));
        }
        self.displaced.retain(|&key, &mut owner| stays(key, owner));
    }

    /// Gives back the memory that a large window needed.
    pub fn trim(&mut self) {
        if self.displaced.is_empty() && self.displaced.capacity() > FEW_DISPLACED {
            let mut few = FxHashMap::default();
            if few.try_reserve(FEW_DISPLACED).is_ok() {
                self.displaced = few;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Class;

    #[test]
    fn it_agrees_with_a_plain_map_where_tids_share_their_places() {
        let (mut rng, mut claims) = (fastrand::Rng::with_seed(6), Claims::new().unwrap());
        let mut plain = FxHashMap::default();
        for request in 0..20_000 {
            let key = TidKey::new(Class(rng.u8(3..5)), rng.u64(..4) * PLACES as u64 + rng.u64(..3));
            assert_eq!(claims.owner(key), plain.get(&key).copied());
            if plain.remove(&key).is_some() {
                claims.remove(key);
            } else {
                claims.insert(key, request).unwrap();
                plain.insert(key, request);
            }
            if request % 50 == 0 {
                claims.retain(|_, owner| owner % 8 == 1);
                plain.retain(|_, owner| *owner % 8 == 1);
                claims.trim();
                assert!(!plain.is_empty() || claims.displaced.capacity() <= FEW_DISPLACED);
            }
        }
    }
}
