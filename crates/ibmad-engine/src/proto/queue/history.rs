//! What a queue has learnt of the fabric, which outlasts its requests.

use rustc_hash::FxHashMap;

use super::address::Address;
use crate::time::{MILLISECOND, Micros, Time};
use crate::wire::{Class, Redirect};

/// Of redirects, and of silent destinations: more than a subnet has LIDs. Past it, all of that
/// kind are forgotten. So is one for which there is no memory.
const MOST_REMEMBERED: usize = 1 << 16;
/// A request is overdue after this many round trips, but not before a scheduler's hiccup is over.
const OVERDUE_ROUND_TRIPS: Micros = 8;
const OVERDUE_AT_LEAST: Micros = 20 * MILLISECOND;

#[derive(Default)]
pub struct History {
    /// Smoothed.
    round_trip: Option<Micros>,
    redirects: FxHashMap<(Address, Class), Redirect>,
    /// The destinations that have left a request unanswered, and answered nothing since, each with
    /// when it was last asked.
    silent: FxHashMap<Address, Time>,
}

impl History {
    pub fn note_round_trip(&mut self, sample: Micros) {
        self.round_trip = Some((self.round_trip.unwrap_or(sample) * 7 + sample) / 8);
    }

    /// After how much silence a request with this timeout is overdue.
    pub fn overdue_after(&self, timeout: Micros) -> Micros {
        let allowed = self.round_trip.map_or(timeout / 2, |usual| usual * OVERDUE_ROUND_TRIPS);
        allowed.max(OVERDUE_AT_LEAST)
    }

    pub fn redirect(&self, address: &Address, class: Class) -> Option<Redirect> {
        if self.redirects.is_empty() {
            return None;
        }
        self.redirects.get(&(address.try_clone().ok()?, class)).copied()
    }

    /// None forgets the redirect.
    pub fn set_redirect(&mut self, address: &Address, class: Class, redirect: Option<Redirect>) {
        let Ok(key) = address.try_clone().map(|address| (address, class)) else { return };
        self.redirects.remove(&key);
        if self.redirects.len() == MOST_REMEMBERED {
            self.redirects.clear();
        }
        if let Some(redirect) = redirect.filter(|_| self.redirects.try_reserve(1).is_ok()) {
            self.redirects.insert(key, redirect);
        }
    }

    /// When it was last asked, if it is silent.
    pub fn silence(&self, address: &Address) -> Option<Time> {
        if self.silent.is_empty() { None } else { self.silent.get(address).copied() }
    }

    /// None clears the mark.
    pub fn set_silence(&mut self, address: &Address, asked: Option<Time>) {
        self.silent.remove(address);
        if self.silent.len() == MOST_REMEMBERED {
            self.silent.clear();
        }
        if let Some(asked) = asked.filter(|_| self.silent.try_reserve(1).is_ok()) {
            self.silent.extend(address.try_clone().map(|address| (address, asked)));
        }
    }
}
