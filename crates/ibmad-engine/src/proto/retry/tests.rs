use super::*;
use crate::wire::method::*;

const TIMEOUT: Errno = Errno::ETIMEDOUT;
const DUPLICATE: Error = Error::Send(Errno::EINVAL);

fn ms(milliseconds: u64) -> Time {
    Time(milliseconds * MILLISECOND)
}

fn send(tries: &mut Tries, at: u64) {
    assert!(tries.wants_to_send());
    tries.start(ms(at), ms(at));
}

fn started(policy: RetryPolicy) -> Tries {
    let mut tries = Tries::new(policy);
    send(&mut tries, 0);
    tries
}

fn shortening(timeout_ms: i32) -> RetryPolicy {
    RetryPolicy { after_silence: AfterSilence::ShortTries, ..RetryPolicy::new(timeout_ms, 3) }
}

#[test]
fn each_notice_starts_the_next_try_and_the_last_ends_them() {
    let mut tries = started(RetryPolicy::new(1000, 2));
    assert_eq!(tries.handle_notice(ms(1003), TIMEOUT), Ok(()));
    send(&mut tries, 1003);
    assert_eq!((tries.made(), tries.poll_timeout()), (2, ms(2138)));
    assert_eq!(tries.clone().handle_notice(ms(1992), TIMEOUT), Err(Error::Bounced(TIMEOUT)));
    assert_eq!(tries.handle_notice(ms(1993), TIMEOUT), Err(Error::Silence));
}

#[test]
fn a_late_notice_does_not_end_the_try_after_its_own() {
    let mut tries = started(RetryPolicy::new(1000, 2));
    tries.handle_timeout().unwrap();
    send(&mut tries, 1135);
    assert_eq!(tries.handle_notice(ms(1150), TIMEOUT), Ok(()));
    assert!(!tries.wants_to_send());
    assert_eq!(tries.handle_timeout(), Err(Error::Silence));
}

#[test]
fn a_try_that_the_kernel_refuses_gets_its_whole_timeout_once_the_notice_has_come() {
    let mut tries = started(RetryPolicy::new(1000, 2));
    tries.handle_timeout().unwrap();
    send(&mut tries, 1135);
    tries.handle_send_error(ms(1135), DUPLICATE).unwrap();
    assert_eq!(tries.poll_timeout(), ms(1145));
    tries.handle_notice(ms(1140), TIMEOUT).unwrap();
    send(&mut tries, 1140);
    assert_eq!((tries.made(), tries.poll_timeout()), (2, ms(2275)));
}

#[test]
fn a_refusal_is_an_error_on_a_first_send_or_once_it_lasts() {
    let mut tries = started(RetryPolicy::new(-1, 3));
    assert_eq!(tries.clone().handle_send_error(ms(0), DUPLICATE), Err(DUPLICATE));
    tries.start_over();
    send(&mut tries, 50);
    assert_eq!(tries.handle_send_error(ms(1050), DUPLICATE), Ok(()));
    tries.handle_timeout().unwrap();
    send(&mut tries, 1060);
    assert_eq!(tries.handle_send_error(ms(1060), DUPLICATE), Err(DUPLICATE));
}

/// Lets every try run out, each `late` after its deadline. Returns the kernel's timeout for each,
/// and the time of the failure.
fn run_out(policy: RetryPolicy, late: Micros) -> (Vec<i32>, Time) {
    let (mut tries, mut timeouts) = (started(policy), Vec::new());
    loop {
        timeouts.push(tries.timeout_ms());
        let now = tries.poll_timeout().max(tries.began()) + late;
        if tries.handle_timeout().is_err() {
            return (timeouts, now);
        }
        assert!(tries.needs_fresh_tid());
        tries.note_fresh_tid();
        tries.start(now, now);
    }
}

#[test]
fn after_a_silent_try_two_others_share_a_tenth_of_the_timeout() {
    assert_eq!(run_out(shortening(3000), 0), (vec![3000, 150, 150], ms(3300)));
    assert_eq!(run_out(shortening(100), 0), (vec![100, 10, 5], ms(110)));
    assert_eq!(run_out(shortening(10), 0), (vec![10, 2, 1], ms(12)));
    let with_tries = |tries| RetryPolicy { tries, ..shortening(1000) };
    assert_eq!(run_out(with_tries(1), 0), (vec![1000], ms(1000)));
    assert_eq!(run_out(with_tries(2), 0), (vec![1000, 100], ms(1100)));
    assert_eq!(run_out(with_tries(9), 0), (vec![1000, 50, 50], ms(1100)));
}

#[test]
fn silence_costs_at_most_115_percent_and_2_ms_however_poll_rounds() {
    for timeout_ms in 10..2000 {
        let (timeouts, end) = run_out(shortening(timeout_ms), MILLISECOND - 1);
        assert!(timeouts.len() == 3 && end.0 <= timeout_ms as u64 * 1150 + 2000, "{timeout_ms}");
    }
}

#[test]
fn a_process_that_was_stopped_still_gives_the_short_tries_their_time() {
    let mut tries = started(shortening(1000));
    tries.handle_timeout().unwrap();
    send(&mut tries, 7001);
    assert_eq!(tries.poll_timeout(), Time(7050 * MILLISECOND + 500));
}

#[test]
fn only_a_read_that_is_no_ping_is_repeated_after_silence() {
    let is_repeated = |class: u8, method: u8, attribute: u8, rmpp_flags: u8| {
        let mut mad = Mad::starting_with(&[1, class, 1, method]);
        mad[24] = 1;
        (mad[17], mad[25], mad[26], mad[38], mad[39]) = (attribute, 1, rmpp_flags, 0x14, 0x05);
        run_out(RetryPolicy::new(1000, 3).no_worse_than_c(&mad), 0).0.len() > 1
    };
    for class in [0x01, 0x81, 0x03, 0x04, 0x05, 0x0a, 0x21, 0x32, 0x33] {
        assert!(is_repeated(class, GET, 0x11, 0));
        for method in [SET, SEND, TRAP, 0x15, GET | RESPONSE] {
            assert!(!is_repeated(class, method, 0x11, 0));
        }
        for method in [GET_TABLE, GET_TRACE_TABLE, GET_MULTI] {
            assert_eq!(is_repeated(class, method, 0x11, 0), class == 0x03);
        }
    }
    assert!(!is_repeated(0x32, GET, 0, 0) && !is_repeated(0x33, GET, 0x10, 0));
    assert!(!is_repeated(0x03, GET_MULTI, 0x11, 3), "the first of several segments");
}

#[test]
fn a_write_is_repeated_after_just_those_notices_that_the_c_library_still_waits_for() {
    let write = RetryPolicy { after_silence: AfterSilence::GiveUp, ..RetryPolicy::new(1000, 3) };
    let mut tries = started(write);
    assert_eq!(tries.clone().handle_notice(ms(1000), TIMEOUT), Err(Error::Silence));
    assert_eq!(tries.handle_notice(ms(999), TIMEOUT), Ok(()));
    send(&mut tries, 999);
    assert_eq!((tries.timeout_ms(), tries.poll_timeout()), (1000, ms(1999)));
    assert_eq!(tries.handle_timeout(), Err(Error::Silence));
}

#[test]
fn a_bounce_shortens_nothing_and_a_wait_in_the_kernel_does_not_count() {
    let mut tries = started(shortening(1000));
    tries.handle_notice(ms(1), TIMEOUT).unwrap();
    tries.start(ms(1), ms(500));
    assert_eq!((tries.timeout_ms(), tries.poll_timeout()), (1000, ms(1500)));
}
