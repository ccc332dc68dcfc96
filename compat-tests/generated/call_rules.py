"""The rules for a blocking call. Times are in microseconds."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from .programs import Step
from .traces import Outcome, Sent, Trace
from .verdicts import Allowed, Finding, Verdict

GET, GET_TABLE = 0x01, 0x12
#: The class and attribute that ibping asks for, and those of `ibsysstat LID ping`.
PINGS = [(0x32, 0), (0x33, 0x10)]
#: A wait may run this much over its timeout, as in runner/time.c.
TIMER_SLACK = 50


@dataclass(frozen=True)
class Call:
    number: int
    step: Step
    timeout: float
    #: None unless the program has set them.
    tries: int | None
    #: The class and LID of each peer that was silent through all of those tries, less than a minute ago.
    silent_peers: frozenset[tuple[int, int]]
    #: The class and LID of each peer that has left any request unanswered.
    doubtful_peers: frozenset[tuple[int, int]]
    ours: Outcome
    #: None if the C library got stuck in an earlier step.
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

    def was_prolonged_on_c(self) -> bool:
        """Whether the C library read an unrelated packet in a try, and then waited longer than the timeout."""
        assert self.theirs
        times = [sent.time for tries in self.theirs.exchanges for sent in tries] + [self.theirs.ended]
        read = [arrival for arrival in self.their_trace.arrivals if arrival.read_in == self.number]
        return any(
            end - start > self.timeout + TIMER_SLACK and any(start < arrival.time < end - 2 for arrival in read)
            for start, end in itertools.pairwise(times)
        )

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
    """A negative timeout never ends. A long message ends the C library's call then, which is its fault."""
    on_c = call.theirs
    c_waits = not on_c or on_c.is_stuck or on_c.met_long_message or on_c.was_refused
    may_wait = call.timeout == math.inf and call.ours.result == "waits" and c_waits
    if call.ours.is_stuck and not may_wait:
        yield Finding("call returns", call.number, f"never returns: it {call.ours.result}")


def succeeds_where_c_does(call: Call) -> Iterator[Verdict]:
    ours, theirs = call.ours, call.theirs
    if not theirs or theirs.result != "ok" or theirs.stamp not in (0, call.number) or ours.is_stuck:
        return
    if ours.digest == theirs.digest and ours.result == "ok" or ours.result == "left" and call.is_signalled_at_a_point:
        return
    if call.was_prolonged_on_c():
        yield Allowed.C_WAITED_LONGER
    elif ours.result == "ok":
        yield Finding("same data", call.number, "returned other data than on C")
    else:
        yield Finding("call succeeds", call.number, f"succeeds on C, but {ours.result} with errno {ours.errno}")


def succeeds_if_answered(call: Call) -> Iterator[Verdict]:
    """This holds even where the C library's port is broken: a prompt reply, also to a read's second or third try."""
    if call.ours.result != "failed":
        return
    fates = call.step.options.get("fates", "ok")
    first = call.ours.exchanges[0][0] if call.ours.exchanges else None
    may_recover = first and is_read(first) and call.tries is None and not call.ours.signalled
    if set(fates.replace("/", ",").split(",")) == {"ok"} or (may_recover and fates in ("lost,ok", "lost,lost,ok")):
        yield Finding("answered call succeeds", call.number, f"failed with errno {call.ours.errno}")


def repeats_no_write_or_ping(call: Call) -> Iterator[Verdict]:
    for index, tries in enumerate(call.ours.exchanges):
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
        if follows_bounces and theirs and was_cut_short(call.number, theirs):
            yield Allowed.CALL_WENT_ON
        else:
            yield Finding(f"repeated {what}", call.number, f"went out {len(tries)} times, and {on_c} on C")


def gets_the_tries_that_were_set(call: Call) -> Iterator[Verdict]:
    if not call.tries or call.ours.result != "failed" or call.step.options.get("fates") != "lost":
        return
    for tries in call.ours.exchanges[:1]:
        took = call.ours.ended - tries[0].time
        is_short = len(tries) < call.tries or took < call.tries * (call.timeout - 1000)
        if is_short and (tries[0].mgmt_class, tries[0].lid) not in call.doubtful_peers:
            yield Finding("tries", call.number, f"made {len(tries)} of {call.tries} tries, in {took / 1000} ms")


def was_cut_short(number: int, theirs: Outcome) -> bool:
    if theirs.result == "failed":
        return bool(theirs.signalled) or theirs.met_long_message or theirs.was_refused
    return theirs.stamp not in (0, number)


def is_quick_with_a_silent_peer(call: Call) -> Iterator[Verdict]:
    """A try that bounced is not silence, so each exchange is timed from the first try that did not."""
    ours = call.ours
    ends = [tries[0].time for tries in ours.exchanges[1:]] + [ours.ended]
    allowed = call.timeout * 1.15 + 2000 + ours.in_handler
    for index, (tries, end) in enumerate(zip(ours.exchanges, ends, strict=False)):
        if ours.is_stuck or (call.tries and (tries[0].mgmt_class, tries[0].lid) not in call.silent_peers):
            continue
        took = end - tries[min(call.bounces(index), len(tries) - 1)].time
        if took > allowed:
            rule = "time after silence" if call.tries else "time"
            yield Finding(rule, call.number, f"took {took / 1000} ms with a timeout of {call.timeout / 1000:g}")
    first_send = ours.exchanges[0][0].time if ours.exchanges else ours.ended
    if not ours.is_stuck and first_send - ours.began > 2000 + ours.in_handler:
        yield Finding("time", call.number, f"waited {(first_send - ours.began) / 1000} ms before it sent anything")


RULES = [
    returns, returns_its_own_data, succeeds_where_c_does, succeeds_if_answered, repeats_no_write_or_ping,
    gets_the_tries_that_were_set, is_quick_with_a_silent_peer,
]
