"""The rules for a blocking call. Times are in microseconds."""

import errno
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from .programs import Step
from .traces import Outcome, Peer, Sent, Trace
from .verdicts import Allowed, Finding, Verdict

GET, SEND, GET_TABLE = 0x01, 0x03, 0x12
#: The class and attribute that ibping asks for, and those of `ibsysstat LID ping`.
PINGS = [(0x32, 0), (0x33, 0x10)]
#: A wait may run this much over its timeout, as in runner/time.c.
TIMER_SLACK = 50


@dataclass(frozen=True)
class Call:
    """One blocking call, as both libraries ran it."""

    number: int
    step: Step
    timeout: float
    #: Whether the call is a look-up with a timeout above the port's, which the C library ignores.
    is_longer_look_up: bool
    #: The tries that the program has set, if it has.
    tries: int | None
    #: The peers that were silent through all of those tries, less than a minute ago.
    silent_peers: frozenset[Peer]
    #: The peers that have left any request unanswered.
    doubtful_peers: frozenset[Peer]
    ours: Outcome
    #: This is None if the C library got stuck in an earlier step.
    theirs: Outcome | None
    our_trace: Trace
    their_trace: Trace

    def bounces(self, exchange: int) -> int:
        """How many of our first tries in a row came back before their timeout was over."""
        notices = self.our_trace.arrivals_of(self.number, "notice")
        times = {notice.attempt: notice.time for notice in notices if notice.exchange == exchange}
        tries = self.ours.exchanges[exchange]
        bounced = [attempt in times and times[attempt] < sent.time + self.timeout for attempt, sent in enumerate(tries)]
        return [*bounced, False].index(False)

    def is_redirected_again(self, exchange: int) -> bool:
        """Whether two tries of an earlier exchange were redirected. Each reply starts the tries afresh, as in C."""
        replies = self.our_trace.arrivals_of(self.number, "reply")
        fates = [self.ours.exchanges[each.exchange][each.attempt].fate for each in replies if each.exchange < exchange]
        return sum(fate.startswith("redirect") for fate in fates) > exchange

    def took_foreign_reply_on_c(self) -> bool:
        """Whether the C library went on from an exchange without having read a reply to it."""
        assert self.theirs
        answered = self.theirs.answered
        has_reply = self.theirs.result == "ok" or self.theirs.errno == errno.EIO
        passed = self.theirs.exchanges if has_reply else self.theirs.exchanges[:-1]
        return any(index not in answered and tries[0].method != SEND for index, tries in enumerate(passed))

    def was_cut_short_on_c(self) -> bool:
        """Whether a signal, a long message or a reused TID ended the C library's call."""
        assert self.theirs
        was_disturbed = self.theirs.signalled or self.theirs.too_long or self.theirs.refused_for
        return bool(self.theirs.result == "failed" and was_disturbed) or self.took_foreign_reply_on_c()

    def was_prolonged_on_c(self) -> bool:
        """Whether the C library read an unrelated packet in a try, and then waited longer than the timeout."""
        assert self.theirs
        times = [sent.time for tries in self.theirs.exchanges for sent in tries] + [self.theirs.ended]
        read = [arrival for arrival in self.their_trace.arrivals if arrival.read_in == self.number]
        return any(
            end - start > self.timeout + TIMER_SLACK and any(start < arrival.time < end - 2 for arrival in read)
            for start, end in itertools.pairwise(times)
        )

    def had_notice_in_timer_slack(self) -> bool:
        """Whether a notice reached the C library just after its timeout, before the kernel had ended its wait."""
        assert self.theirs
        return any(
            0 <= notice.time - self.theirs.exchanges[notice.exchange][notice.attempt].time - self.timeout <= TIMER_SLACK
            for notice in self.their_trace.arrivals_of(self.number, "notice")
        )

    def took_earlier_notice_on_c(self) -> bool:
        """Whether the C library tried again for the notice of an earlier send, whose TID the program had kept."""
        assert self.theirs
        read = (arrival for arrival in self.their_trace.arrivals if arrival.read_in == self.number)
        has_repeated = any(len(tries) > 1 for tries in self.theirs.exchanges)
        is_earlier_notice = any(arrival.kind == "notice" and arrival.step != self.number for arrival in read)
        return "tid" in self.step.options and has_repeated and is_earlier_notice

    @property
    def is_signalled_at_a_point(self) -> bool:
        """The libraries pass different points, so such a signal comes at different moments of the two calls."""
        return "point" in self.step.options and any(side and side.signalled for side in (self.ours, self.theirs))


def is_read(sent: Sent) -> bool:
    return sent.method in (GET, GET_TABLE) and (sent.mgmt_class, sent.attribute) not in PINGS


def returns_its_own_data(call: Call) -> Iterator[Verdict]:
    if call.ours.result == "ok" and call.ours.stamp not in (0, call.number):
        yield Finding("own data", call.number, f"returned the data of step {call.ours.stamp}")


def returns(call: Call) -> Iterator[Verdict]:
    """Only a call with a negative timeout may wait for ever, and a signal must end it as it does on C."""
    on_c = call.theirs
    is_endless = call.timeout == math.inf and call.ours.result == "waits"
    if not call.ours.is_stuck or (is_endless and (not on_c or on_c.is_stuck)):
        return
    if is_endless and on_c and not on_c.signalled and call.was_cut_short_on_c():
        yield Allowed.CALL_WENT_ON
    else:
        yield Finding("call returns", call.number, f"never returns: it {call.ours.result}")


def succeeds_where_c_does(call: Call) -> Iterator[Verdict]:
    ours, theirs = call.ours, call.theirs
    if not theirs or theirs.result != "ok" or call.took_foreign_reply_on_c() or ours.is_stuck:
        return
    is_incomparable = call.is_signalled_at_a_point and call.step.options.get("handler") in ("jump", "kill", "stall")
    if (ours.result, ours.digest) == ("ok", theirs.digest) or is_incomparable:
        return
    if call.was_prolonged_on_c() or call.had_notice_in_timer_slack() or call.took_earlier_notice_on_c():
        yield Allowed.C_WAITED_LONGER
    elif call.is_longer_look_up and any(len(tries) > 1 for tries in theirs.exchanges):
        yield Allowed.LONGER_LOOK_UP
    elif ours.result == "ok":
        yield Finding("same data", call.number, "returned other data than on C")
    else:
        yield Finding("call succeeds", call.number, f"succeeds on C, but {ours.result} with errno {ours.errno}")


def succeeds_if_answered(call: Call) -> Iterator[Verdict]:
    """This holds even where the C library's port is broken: a prompt reply, also to a read's second or third try."""
    if call.ours.result != "failed" or (call.timeout == math.inf and call.ours.signalled):
        return
    fates = call.step.options.get("fates", "ok")
    first = call.ours.exchanges[0][0] if call.ours.exchanges else None
    may_recover = first and is_read(first) and call.tries is None and not call.ours.signalled
    if set(fates.replace("/", ",").split(",")) == {"ok"} or (may_recover and fates in ("lost,ok", "lost,lost,ok")):
        yield Finding("answered call succeeds", call.number, f"failed with errno {call.ours.errno}")


def repeats_no_write_or_ping(call: Call) -> Iterator[Verdict]:
    for index, tries in enumerate(call.ours.exchanges):
        if call.is_redirected_again(index):
            continue
        if len(tries) > (call.tries or 3):
            yield Finding("tries", call.number, f"went out {len(tries)} times")
        if call.tries or is_read(tries[0]):
            continue
        what = "ping" if tries[0].method == GET else "write"
        theirs = call.theirs
        on_c = len(theirs.exchanges[index]) if theirs and index < len(theirs.exchanges) else 0
        follows_bounces = len(tries) <= call.bounces(index) + 1
        if len(tries) <= max(on_c, 1) or (follows_bounces and (not theirs or call.is_signalled_at_a_point)):
            continue
        if follows_bounces and theirs and call.was_cut_short_on_c():
            yield Allowed.CALL_WENT_ON
        else:
            yield Finding(f"repeated {what}", call.number, f"went out {len(tries)} times, and {on_c} on C")


def gets_the_tries_that_were_set(call: Call) -> Iterator[Verdict]:
    is_silent = call.ours.result == "failed" and call.step.options.get("fates") == "lost"
    if not call.tries or not is_silent or call.timeout == math.inf:
        return
    for tries in call.ours.exchanges[:1]:
        took = call.ours.ended - tries[0].time
        is_short = len(tries) < call.tries or took < call.tries * (call.timeout - 1000)
        if is_short and tries[0].peer not in call.doubtful_peers:
            yield Finding("tries", call.number, f"made {len(tries)} of {call.tries} tries, in {took / 1000} ms")


def is_quick_with_a_silent_peer(call: Call) -> Iterator[Verdict]:
    """A try that bounced is not silence, so each exchange is timed from the first try that did not."""
    ours = call.ours
    allowed = call.timeout * 1.15 + 2000 + ours.in_handler
    for index, (tries, end) in enumerate(zip(ours.exchanges, ours.ends_of_exchanges(), strict=False)):
        has_answered = any(earlier[0].peer == tries[0].peer for earlier in ours.exchanges[:index])
        if ours.is_stuck or (call.tries and (has_answered or tries[0].peer not in call.silent_peers)):
            continue
        took = end - tries[min(call.bounces(index), len(tries) - 1)].time
        if took > allowed and not call.is_redirected_again(index):
            rule = "time after silence" if call.tries else "time"
            yield Finding(rule, call.number, f"took {took / 1000} ms with a timeout of {call.timeout / 1000:g}")
    first_send = ours.exchanges[0][0].time if ours.exchanges else ours.ended
    if not ours.is_stuck and first_send - ours.began > 2000 + ours.in_handler:
        yield Finding("time", call.number, f"waited {(first_send - ours.began) / 1000} ms before it sent anything")


RULES = [
    returns, returns_its_own_data, succeeds_where_c_does, succeeds_if_answered, repeats_no_write_or_ping,
    gets_the_tries_that_were_set, is_quick_with_a_silent_peer,
]
