//! How the callers of one port wake each other, and keep time for each other.

use super::*;
use crate::port::callers::{CallId, Callers};
use crate::proto::demux::{Demux, MAILBOX_LIMIT, MailboxId};

const THREADS: [ThreadId; 2] = [ThreadId(0), ThreadId(1)];

/// Returns callers of which thread 0 reads at [`UNCLAIMED`], and thread 1 sleeps at the mailbox.
fn reader_and_sleeper(timer: Time) -> (Callers, MailboxId, CallId) {
    let (mut callers, mailbox) = (Callers::new().unwrap(), Demux::new(0).unwrap().open().unwrap());
    let reader = callers.begin(THREADS[0], None, UNCLAIMED, false);
    let sleeper = callers.begin(THREADS[1], None, mailbox, false);
    callers.begin_poll(reader, THREADS[0], Time(0), Time::NEVER).unwrap();
    callers.await_timer(timer);
    callers.begin_sleep(sleeper, Time(1), timer);
    (callers, mailbox, sleeper)
}

#[test]
fn a_sleeper_is_woken_by_its_own_mail_its_timer_and_another_threads_alert_alone() {
    type Happening = fn(&mut Callers, MailboxId);
    let cases: [(Happening, bool); 7] = [
        (|callers, own| callers.wake_owners(own), true),
        (|callers, _| callers.wake_owners(UNCLAIMED), false),
        (|callers, _| callers.note_drained(Time(50)), true),
        (|callers, _| callers.note_drained(Time(49)), false),
        (|callers, own| assert!(callers.alert_waiters(own, THREADS[0])), true),
        (|callers, own| assert!(!callers.alert_waiters(own, THREADS[1])), false),
        (|callers, _| assert!(!callers.alert_waiters(UNCLAIMED, THREADS[0])), false),
    ];
    for (number, (happen, wakes)) in cases.into_iter().enumerate() {
        let (mut callers, mailbox, sleeper) = reader_and_sleeper(Time(50));
        happen(&mut callers, mailbox);
        assert_eq!(callers.take_wakes(), u16::from(wakes) << sleeper.waker(), "case {number}");
    }
}

#[test]
fn an_event_loop_knows_whether_another_thread_reads_or_has_read_since_it_was_opened() {
    let (callers, _, later_call) = reader_and_sleeper(Time::NEVER);
    assert_eq!(THREADS.map(|thread| callers.is_read_by_other(thread)), [false, true]);
    let has_read = |since| THREADS.map(|thread| callers.was_read_by_other(thread, since));
    assert_eq!([CallId::default(), later_call].map(has_read), [[false, true], [false; 2]]);
}

#[test]
fn a_call_that_ends_wakes_one_sleeper_to_read_on() {
    let port = open();
    port.set(1).0.unwrap();
    assert_eq!(WAKES.get(), 0);
    let mut other = port.dispatcher.enter(Some(UNCLAIMED)).unwrap();
    let id = other.state().callers.latest();
    other.state().callers.begin_sleep(id, Time::NEVER, Time::NEVER);
    other.vanish();
    port.become_caller(1, 1);
    port.set(1).0.unwrap();
    assert_eq!(WAKES.get(), 1);
}

#[test]
fn only_a_packet_that_is_kept_for_the_program_counts_as_stored() {
    let port = open();
    port.leave_a_wait();
    port.become_caller(0, 1);
    let stored_after = |packet| {
        port.make_readable(packet);
        port.set(1).0.unwrap();
        port.counters().get(Counter::Stored as usize).unwrap()
    };
    assert_eq!([packet(0x81, 7, 256), packet(method::TRAP, 6, 256)].map(stored_after), [0, 1]);
}

#[test]
fn a_flood_lets_timers_fire_only_once_all_that_came_before_has_been_read() {
    let port = open();
    let mut caller = port.dispatcher.enter(Some(UNCLAIMED)).unwrap();
    port.transport().now.store(500, Relaxed);
    assert_eq!(caller.catch_up(), 500);
    let reads_until_due = (1..5 * MAILBOX_LIMIT).find(|_| {
        port.make_readable(packet(method::TRAP, 6, 256));
        assert_eq!(caller.receive(&mut Packet::empty(), Time::NEVER, Time::AT_ONCE), Ok(true));
        caller.port_if_due(Time(400)).is_some()
    });
    assert_eq!(reads_until_due, Some(2 * MAILBOX_LIMIT));
    port.transport().now.store(900, Relaxed);
    caller.read_clock();
    assert_eq!(caller.port_if_due(Time(400)).map(|port| port.now), Some(Time(500)));
}
