use proptest::collection::vec;
use proptest::prelude::{Strategy, any};
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{addresses, packets, segments};

/// Runs `check` on a thousand seeded inputs. If one fails, proptest shrinks it to the fewest and
/// smallest bytes that still fail.
fn holds_for(inputs: impl Strategy<Value = Vec<u8>>, check: fn(&[u8])) {
    let mut runner = TestRunner::new(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&inputs, |bytes| {
        check(&bytes);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_text_is_an_address_or_an_error() {
    let pieces = ["0", "1", "0,", "12,", "256", "0x", "fe80", "::", " ", "[", "]", ";", "-", "é"];
    let texts = vec(select(pieces.to_vec()), 0..8).prop_map(|pieces| pieces.concat().into_bytes());
    holds_for(texts, addresses::check);
}

#[test]
fn any_packets_leave_a_port_at_rest() {
    holds_for(vec(any::<u8>(), 0..100), packets::check);
}

#[test]
fn any_segments_make_the_right_message_or_none() {
    holds_for(vec(any::<u8>(), 0..60), segments::check);
}
