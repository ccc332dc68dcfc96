//! Which packet is whose.

use super::{ms, notice, packet};
use crate::counter::Counter;
use crate::process::Process;
use crate::proto::demux::{Demux, MailboxId, Owner, UNCLAIMED, WantedTid};
use crate::proto::retired::Outstanding;
use crate::proto::tid::TidKey;
use crate::wire::{BaseVersion, Class, Packet, Served, method};

const CLASS: Class = Class(0x30);

fn with_mailboxes() -> (Demux, [MailboxId; 2]) {
    struct ReusesTheThirdTid;
    impl Process for ReusesTheThirdTid {
        fn is_in_programs_packet(&self, tid: u32) -> bool {
            tid == 0x8000_0702
        }
    }
    let mut demux = Demux::in_process(&ReusesTheThirdTid, 0x700).unwrap();
    let mailboxes = [(); 2].map(|()| demux.open().unwrap());
    (demux, mailboxes)
}

fn claim(demux: &mut Demux, mailbox: MailboxId, wanted: WantedTid) -> u64 {
    demux.claim(ms(0), Owner { mailbox, request: 0 }, CLASS, wanted).unwrap()
}

fn reply(tid: u64) -> Packet {
    packet(CLASS, 0x81, 2, tid)
}

fn serving(method: u8, oui: u32) -> Served {
    Served::new([method].into_iter(), oui, BaseVersion::InfiniBand)
}

#[test]
fn a_reply_goes_by_its_class_and_the_low_half_of_its_tid() {
    let (mut demux, [first, second]) = with_mailboxes();
    let tids = [first, second].map(|mailbox| claim(&mut demux, mailbox, WantedTid::Continued(7)));
    assert_eq!(tids, [7, 0x8000_0700]);
    let packets = [
        reply(5 << 32 | 7),
        notice(packet(CLASS, method::GET, 2, tids[1])),
        packet(Class::SA, 0x81, 2, 7),
        packet(CLASS, method::GET, 2, 7),
    ];
    assert_eq!(packets.map(|it| demux.sort(&it)), [first, second, UNCLAIMED, UNCLAIMED].map(Ok));
    assert_eq!(demux.sort(&Packet { len: 23, ..reply(7) }), Err(Counter::Dropped));
    assert_eq!(demux.sort(&Packet { len: 257, ..reply(8) }), Err(Counter::Dropped));
}

#[test]
fn replies_to_an_abandoned_call_reach_nobody_and_other_claims_stay() {
    let (mut demux, [first, second]) = with_mailboxes();
    claim(&mut demux, first, WantedTid::IfSafe(7));
    claim(&mut demux, second, WantedTid::IfSafe(8));
    demux.deliver(first, reply(7)).unwrap();
    demux.abandon(ms(0), first);
    assert_eq!([7, 8].map(|tid| demux.sort(&reply(tid))), [Err(Counter::Stale), Ok(second)]);
    assert_eq!(demux.deliver(first, reply(7)), Err(Counter::Stale));
    assert_ne!(claim(&mut demux, second, WantedTid::IfSafe(7)), 7);
}

#[test]
fn the_program_gets_the_replies_to_what_it_sends_itself() {
    let (mut demux, [mailbox, _]) = with_mailboxes();
    let tids = [(); 3].map(|()| claim(&mut demux, mailbox, WantedTid::Fresh));
    tids.iter().for_each(|&tid| demux.release(ms(0), CLASS, tid, Outstanding::default()));
    demux.reserve_for_program(ms(0), TidKey::new(CLASS, tids[1]), 1000);
    let sorted = tids.map(|tid| demux.sort(&reply(tid)));
    assert_eq!(sorted, [Err(Counter::Stale), Ok(UNCLAIMED), Ok(UNCLAIMED)]);

    // A slow peer may answer even after the timeout notice.
    demux.reserve_for_program(ms(0), TidKey::new(CLASS, 7), 1000);
    assert_eq!(demux.sort(&notice(packet(CLASS, method::GET, 2, 7))), Ok(UNCLAIMED));
    assert_ne!(claim(&mut demux, mailbox, WantedTid::IfSafe(7)), 7);
}

#[test]
fn a_request_goes_to_the_server_that_takes_it_or_else_to_the_first_of_its_class() {
    let (mut demux, [first, second]) = with_mailboxes();
    demux.subscribe(first, CLASS, serving(method::GET, 0)).unwrap();
    demux.subscribe(second, CLASS, serving(method::SET, 0)).unwrap();
    demux.subscribe(UNCLAIMED, CLASS, serving(method::TRAP, 5)).unwrap();
    let sorted = [1, 2, 3, 0x81].map(|method| demux.sort(&packet(CLASS, method, 2, 1)));
    assert_eq!(sorted, [first, second, first, UNCLAIMED].map(Ok));
    assert_eq!(demux.sort(&notice(reply(1))), Ok(first), "its own response has bounced");
    let too_long = Packet { len: 257, ..packet(CLASS, method::GET, 2, 1) };
    assert_eq!(demux.sort(&too_long), Err(Counter::Dropped));

    let asked = [(CLASS, 0), (CLASS, 5), (Class::SA, 0)];
    assert_eq!(
        asked.map(|(class, oui)| demux.has_server(class, &serving(9, oui))),
        [true, false, false]
    );
    demux.unsubscribe(first);
    assert_eq!(demux.sort(&packet(CLASS, method::GET, 2, 1)), Ok(second));
}

#[test]
fn a_mailbox_holds_a_window_for_each_request_and_4096_packets_more() {
    let (mut demux, [first, second]) = with_mailboxes();
    demux.set_load(first, 3);
    demux.set_load(second, 2);
    assert_eq!(demux.most_awaited(), 4096 + 5 * 65);
    let stored = (0..9999).take_while(|&tid| demux.deliver(first, reply(tid)).is_ok()).count();
    demux.trim(first);
    assert_eq!(
        (stored, demux.has_mail(first), demux.has_mail(second)),
        (4096 + 3 * 65, true, false)
    );
    assert_eq!(demux.collect(first), Some(reply(0)));
    demux.close(first);
    assert_eq!(demux.collect(first), None);
}
