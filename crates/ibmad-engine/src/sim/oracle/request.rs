//! The oracle for a request and a reply of one MAD each.

use super::replay::{Replay, outcome_of};
use super::rules::{Caller, Limits, MAX_REDIRECTS, Rules};
use super::{Verdict, require};
use crate::error::{Error, Result};
use crate::sim::network::{LOCAL, Network, World};
use crate::sim::nodes::Query;
use crate::sim::trace::{Record, Step, Timeout};
use crate::time::Time;

/// A request whose steps the network records.
#[derive(Clone, Copy, Debug)]
pub struct Watched {
    lid: u16,
    number: u32,
    rules: Rules,
    /// When the request was made, as a serial number that can be compared with those of sends.
    serial: u64,
    /// Whether the node to which this one redirects had been silent when the call began.
    pub has_silent_redirect: bool,
}

type Steps = [(Time, Step)];

impl Watched {
    pub fn new(network: &Network, caller: Caller, limits: Limits, query: &Query) -> Self {
        let &Query { layout, lid, number, .. } = query;
        network.with(|world| {
            let question = layout.padded(&query.data);
            world.trace.watch(number, Record { lid, layout, question, steps: Vec::new() });
            Self {
                lid,
                number,
                rules: Rules { caller, limits, layout },
                serial: world.next_serial(),
                has_silent_redirect: false,
            }
        })
    }

    /// Checks a request that has just ended, and whose caller was waiting all the time.
    pub fn check(self, network: &Network, outcome: Result<&[u8]>) {
        self.judge(network, outcome, |world, steps| {
            if steps.is_empty() {
                return self.was_condemned(world, outcome, world.now);
            }
            let replay = |after_redirect| {
                let crowded_until = world.trace.crowded_until();
                let mut replay = Replay::new(self.rules, after_redirect, self.lid, crowded_until);
                steps.iter().try_for_each(|(time, step)| replay.step(*time, step))?;
                replay.end(world.now, outcome)
            };
            match self.rules.caller {
                Caller::Queue => replay(Caller::Queue),
                // A late reply may end the memory of that silence before the redirect comes.
                _ if self.has_silent_redirect => {
                    replay(Caller::BlockingAfterSilence).or_else(|_| replay(Caller::Blocking))
                }
                _ => replay(Caller::Blocking),
            }
        });
    }

    /// Checks a request of a queue whose program did other things meanwhile, so that no time is
    /// promised.
    pub fn check_unattended(self, network: &Network, outcome: Result<&[u8]>) {
        self.judge(network, outcome, |world, steps| {
            let mut replies = steps.iter().filter_map(|(_, step)| match step {
                Step::Reply { since, status, data, .. } => {
                    Some((*since, outcome_of(*status, data)))
                }
                _ => None,
            });
            let (first, limits) = (replies.clone().next(), self.rules.limits);
            let sends = steps.iter().filter(|step| matches!(step.1, Step::OnWire { .. })).count();
            match (first, outcome) {
                _ if steps.is_empty() => self.was_condemned(world, outcome, Time::AT_ONCE),
                (Some((time, Ok(data))), _) if time < steps[0].0 + limits.timeout() => {
                    require(outcome == Ok(data), || "a timely reply was not taken".into())
                }
                (_, Err(Error::RedirectLoop)) => {
                    require(sends > MAX_REDIRECTS as usize, || "too few redirects".into())
                }
                (_, Err(error)) if error.is_timeout() => {
                    require(sends >= limits.tries() as usize, || "too few tries".into())
                }
                _ => require(replies.any(|reply| reply.1 == outcome), || "no such reply".into()),
            }
        });
    }

    /// Stops watching a request that the program has cancelled.
    pub fn forget(self, network: &Network) {
        network.with(|world| drop(world.trace.end(self.number, world.now)));
    }

    /// A request may fail unsent only because another to its LID and class has timed out. That must
    /// have ended at `since` or later, and its last try must have gone out after this request was
    /// made.
    fn was_condemned(self, world: &World, outcome: Result<&[u8]>, since: Time) -> Verdict {
        let timeout = world.trace.timeouts.get(&(self.lid, self.rules.layout.class.0));
        let has_cause = timeout.is_some_and(|it| it.ended >= since && it.last_send > self.serial);
        require(outcome == Err(Error::Unreachable) && has_cause, || "it was never sent".into())
    }

    fn judge(
        self,
        network: &Network,
        outcome: Result<&[u8]>,
        verdict: impl FnOnce(&World, &Steps) -> Verdict,
    ) {
        network.with(|world| {
            let (now, conditions) = (world.now, world.conditions);
            let mut steps = world.trace.end(self.number, now).steps;
            // A reply counts even if the library has left it in the kernel.
            let unread = world.kernel(LOCAL).readable.iter();
            let ours =
                unread.filter(|it| it.since < now && it.packet.mad.modifier() == self.number);
            steps.extend(ours.map(|readable| (now, readable.step(conditions.mad_layer))));
            if let Err(fault) = verdict(world, &steps) {
                steps.iter().for_each(|step| println!("{:.200}", format!("{step:?}")));
                let outcome = outcome.map(<[u8]>::len);
                panic!("{fault}\n{outcome:?} at {now:?}\n{self:?}\n{conditions:?}");
            }
            let last_send = steps.iter().rev().find_map(|step| match step.1 {
                Step::Sent { send, .. } => Some(send),
                _ => None,
            });
            if let Some(last_send) = last_send.filter(|_| outcome.is_err_and(Error::is_timeout)) {
                let key = (self.lid, self.rules.layout.class.0);
                // Another queue's timeout may be handed out later, although its last try was sent
                // earlier.
                let known = world.trace.timeouts.get(&key).map_or(0, |it| it.last_send);
                let last_send = last_send.max(known);
                world.trace.timeouts.insert(key, Timeout { last_send, ended: now });
            }
        });
    }
}
