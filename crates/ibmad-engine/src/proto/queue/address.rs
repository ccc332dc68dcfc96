//! What counts as one destination.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::memory::{Id, try_array, try_concat};
use crate::proto::transaction::Submission;
use crate::wire::Class;

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Lid(u16),
    /// A LID and its GID after the letter G, or a LID and the directed route from there after the
    /// letter D.
    Routed(Box<[u8]>),
}

impl Address {
    pub fn of(submission: &Submission) -> Result<Self> {
        let (lid, gid) = submission.route.peer();
        let is_directed = submission.class == Class::DIRECTED_SMP;
        let path = is_directed.then(|| submission.first_mad().directed_path()).flatten();
        let bytes = match (&path, gid) {
            (Some(path), _) => {
                let hops = &path.ports[1..=path.hops()?];
                try_concat(&[b"D", &lid.to_be_bytes(), &path.destination_lid.to_be_bytes(), hops])
            }
            (None, Some(gid)) => try_concat(&[b"G", &lid.to_be_bytes(), &gid]),
            (None, None) => return Ok(Self::Lid(lid)),
        };
        Ok(Self::Routed(bytes?.into()))
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(match self {
            Self::Lid(lid) => Self::Lid(*lid),
            Self::Routed(bytes) => Self::Routed(try_concat(&[bytes])?.into()),
        })
    }
}

const LIDS_IN_PAGE: usize = 256;

/// A map from addresses to ids. LIDs are dense, so they index a table directly: with a hash map for
/// them, a queued request took about 4% more CPU time in `make bench ONLY=queue`.
#[derive(Default)]
pub struct AddressMap {
    pages: Vec<Option<Box<[Option<Id>; LIDS_IN_PAGE]>>>,
    routed: FxHashMap<Box<[u8]>, Option<Id>>,
}

impl AddressMap {
    /// Returns the place for an address's id. If the caller leaves it empty, [`Self::remove`] must
    /// follow.
    pub fn entry(&mut self, address: &Address) -> Result<&mut Option<Id>> {
        let lid = match address {
            Address::Lid(lid) => usize::from(*lid),
            Address::Routed(bytes) => {
                self.routed.try_reserve(1)?;
                return Ok(self.routed.entry(try_concat(&[bytes])?.into()).or_default());
            }
        };
        let number = lid / LIDS_IN_PAGE;
        if number >= self.pages.len() {
            self.pages.try_reserve(number + 1 - self.pages.len())?;
            self.pages.resize(number + 1, None);
        }
        let page = match &mut self.pages[number] {
            Some(page) => page,
            absent => absent.insert(try_array(None)?),
        };
        Ok(&mut page[lid % LIDS_IN_PAGE])
    }

    pub fn remove(&mut self, address: &Address) {
        match address {
            Address::Lid(lid) => {
                if let Some(Some(page)) = self.pages.get_mut(usize::from(*lid) / LIDS_IN_PAGE) {
                    page[usize::from(*lid) % LIDS_IN_PAGE] = None;
                }
            }
            Address::Routed(bytes) => _ = self.routed.remove(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_a_place_of_its_own_until_it_is_removed() {
        let lids = [0xffff, 0, 1, 255, 256, 257, 512].map(Address::Lid);
        let routed = [b"D1", b"D2"].map(|bytes| Address::Routed(bytes[..].into()));
        let (all, mut map) = (lids.iter().chain(&routed).zip(0..), AddressMap::default());
        for (address, id) in all.clone() {
            assert_eq!(map.entry(address).unwrap().replace(id), None);
        }
        for (address, id) in all {
            assert_eq!(*map.entry(address).unwrap(), Some(id));
            map.remove(address);
            assert_eq!(*map.entry(address).unwrap(), None);
        }
    }
}
