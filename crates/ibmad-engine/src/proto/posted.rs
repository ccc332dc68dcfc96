//! The requests that the program has sent with `mad_send_via`, and whose replies it reads itself.
//!
//! The program may read those replies with libibumad, where the library never sees them. So the
//! table has a fixed size, and a newer request takes the place of an older one.

use super::retired::LIFETIME;
use super::retry::backstop;
use super::tid::TidKey;
use crate::memory::try_array;
use crate::time::Time;

const PLACES: usize = 1024;

#[derive(Clone, Copy)]
struct Entry {
    key: TidKey,
    /// After this time, not even a slow peer answers.
    expiry: Time,
    /// This is true until a timeout notice comes.
    is_awaited: bool,
}

#[derive(Default)]
pub struct PostedRequests {
    /// Each request is in the place that the low bits of its TID name. Most programs never call
    /// `mad_send_via`, so the table is allocated only when the first request is sent.
    places: Option<Box<[Option<Entry>; PLACES]>>,
    /// This counts the entries that are awaited.
    awaited: usize,
    /// By this time, the kernel has passed on a reply or a notice for every awaited entry.
    awaited_until: Time,
    /// Until this time a reply may come to a request that has no place in the table.
    incomplete_until: Time,
}

impl PostedRequests {
    pub fn note_sent(&mut self, now: Time, key: TidKey, timeout_ms: i32) {
        if self.places.is_none() {
            self.places = try_array(None).ok();
        }
        let entry = Entry { key, expiry: now + LIFETIME, is_awaited: timeout_ms != 0 };
        let Some(places) = &mut self.places else {
            self.incomplete_until = entry.expiry;
            return;
        };
        let replaced = places[key.tid() as usize % PLACES].replace(entry);
        if let Some(old) = replaced.filter(|old| old.key != key) {
            self.incomplete_until = self.incomplete_until.max(old.expiry);
        }
        self.awaited += usize::from(entry.is_awaited);
        self.awaited -= usize::from(replaced.is_some_and(|old| old.is_awaited));
        self.awaited_until = self.awaited_until.max(now + backstop(timeout_ms).min(LIFETIME));
    }

    /// Notes a reply or a timeout notice. A slow peer may still answer after the notice.
    pub fn note_arrival(&mut self, key: TidKey, is_reply: bool) {
        let Some(places) = &mut self.places else { return };
        let place = &mut places[key.tid() as usize % PLACES];
        if let Some(entry) = place.filter(|entry| entry.key == key) {
            self.awaited -= usize::from(entry.is_awaited);
            *place = (!is_reply).then_some(Entry { is_awaited: false, ..entry });
        }
    }

    /// Says whether a reply may still come under this key, or lie unread.
    pub fn may_be_answered(&self, now: Time, key: TidKey) -> bool {
        let entry = self.places.as_ref().and_then(|places| places[key.tid() as usize % PLACES]);
        entry.is_some_and(|entry| entry.key == key && (entry.is_awaited || now < entry.expiry))
    }

    /// Says whether the table has every request that may still be answered.
    pub fn is_complete(&self, now: Time) -> bool {
        now >= self.incomplete_until
    }

    /// Returns the time until which the program may be waiting for a reply.
    pub fn awaited_until(&self) -> Time {
        if self.awaited == 0 { Time::AT_ONCE } else { self.awaited_until }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::MILLISECOND;
    use crate::wire::Class;

    fn key(tid: u64) -> TidKey {
        TidKey::new(Class::SA, tid)
    }

    #[test]
    fn a_tid_is_taken_until_its_reply_or_for_a_minute_and_awaited_until_its_notice() {
        let mut posted = PostedRequests::default();
        (1..=2).for_each(|tid| posted.note_sent(Time(0), key(tid), 800));
        posted.note_arrival(key(1), true);
        posted.note_arrival(key(2 + PLACES as u64), true);
        assert_eq!(posted.awaited_until(), Time(910 * MILLISECOND));
        posted.note_arrival(key(2), false);
        assert_eq!(posted.awaited_until(), Time::AT_ONCE);
        let taken = |now| [1, 2, 3].map(|tid| posted.may_be_answered(Time(now), key(tid)));
        assert_eq!([LIFETIME - 1, LIFETIME].map(taken), [[false, true, false], [false; 3]]);
    }

    #[test]
    fn the_table_is_incomplete_while_a_request_that_lost_its_place_may_be_answered() {
        let mut posted = PostedRequests::default();
        [1, 2, 1].into_iter().for_each(|tid| posted.note_sent(Time(0), key(tid), 800));
        assert!(posted.is_complete(Time(0)));
        posted.note_sent(Time(5), key(1 + PLACES as u64), 800);
        assert_eq!(
            [LIFETIME - 1, LIFETIME].map(|now| posted.is_complete(Time(now))),
            [false, true]
        );
    }

    #[test]
    fn replies_that_the_library_never_sees_cost_no_memory() {
        let mut posted = PostedRequests::default();
        let memory = allocation_counter::measure(|| {
            (0..200_000).for_each(|tid| posted.note_sent(Time(0), key(tid), 1000));
        });
        assert!(memory.bytes_max <= 24 << 10 && posted.awaited == PLACES);
    }
}
