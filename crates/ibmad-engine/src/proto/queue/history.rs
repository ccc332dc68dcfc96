//! What a queue has learnt of the fabric, which outlasts its requests.

use rustc_hash::FxHashMap;

use super::address::Address;
use crate::time::{MILLISECOND, Micros, Time};
use crate::wire::{Class, Redirect};

/// How many redirects, and how many silent destinations, are remembered. That is more than a subnet
/// has LIDs. When a map is full it is cleared, and an entry for which there is no memory is left
/// out.
const MOST_REMEMBERED: usize = 1 << 16;
/// A request is overdue after this many round trips, but never so soon that a thread which merely
/// waited for a processor could make it so.
const OVERDUE_ROUND_TRIPS: Micros = 8;
const OVERDUE_AT_LEAST: Micros = 20 * MILLISECOND;

#[derive(Default)]
pub struct History {
    /// A moving average of the round trips that have been measured.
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

    /// Returns after how much silence a request with this timeout is overdue.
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

    /// Remembers a redirect, or forgets it if `redirect` is None.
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

    /// Returns when a destination was last asked, if it is known as silent.
    pub fn silence(&self, address: &Address) -> Option<Time> {
        if self.silent.is_empty() { None } else { self.silent.get(address).copied() }
    }

    /// Marks a destination as silent and last asked at `asked`, or clears the mark if that is None.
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
