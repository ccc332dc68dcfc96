"""The rules for a step that receives. Times are in microseconds.

The same program does not take the same time on both libraries, so a message may meet it in different steps. The rules
therefore follow each message, and ask that ours hands it over no later than C does, if it has arrived by then.
"""

import errno
from collections.abc import Iterator
from dataclasses import dataclass

from .programs import Program, Step
from .traces import HANDLER_STEP, Message, Outcome, Trace
from .verdicts import Allowed, Finding, Verdict

#: A receive that finds only a stale packet may wait 20 ms for a reply that the program awaits.
PROMPT = 22_000


@dataclass(frozen=True)
class Receiving:
    number: int
    program: Program
    ours: Outcome
    #: None if the C library got stuck in an earlier step.
    theirs: Outcome | None
    our_trace: Trace

    @property
    def step(self) -> Step:
        return self.program[self.number - 1]

    def verb_of(self, number: int) -> str:
        return "call" if number > HANDLER_STEP else self.program[number - 1].verb

    def is_wanted(self, message: Message) -> bool:
        """A peer's request, or the reply or notice of a send. All else is left over from a call or a response."""
        if message.kind == "notice":
            return message.detail == "notice" and self.verb_of(message.step) == "send"
        return self.verb_of(message.step) in ("send", "peer")

    def ours_so_far(self) -> list[Message]:
        steps = self.our_trace.steps
        return [message for number in steps if number <= self.number for message in steps[number].messages]


def is_prompt_when_readable(receiving: Receiving) -> Iterator[Verdict]:
    """The C library always returns at once then."""
    for receive in receiving.ours.receives:
        took = (receive.ended or receiving.ours.ended) - receive.began - receiving.ours.in_handler
        if receive.was_readable and (took > PROMPT or (receiving.ours.is_stuck and not receive.ended)):
            how = f"took {took / 1000} ms" if receive.ended or not receiving.ours.is_stuck else "never returns"
            yield Finding("prompt receive", receiving.number, f"found the descriptor readable, and {how}")


def keeps_its_timeout(receiving: Receiving) -> Iterator[Verdict]:
    timeout = int(receiving.step.options.get("timeout", 1000)) * 1000
    for receive in receiving.ours.receives:
        took = (receive.ended or receiving.ours.ended) - receive.began - receiving.ours.in_handler
        if timeout > 0 and not receive.was_readable and took > timeout * 1.15 + 2000:
            yield Finding("receive's time", receiving.number, f"took {took / 1000} ms")
    if receiving.ours.is_stuck and receiving.ours.result != "waits":
        yield Finding("receive returns", receiving.number, f"never returns: it {receiving.ours.result}")


def answers_requests(receiving: Receiving) -> Iterator[Verdict]:
    if receiving.ours.failed_to_respond:
        yield Finding("response succeeds", receiving.number, "mad_respond_via failed")


def why_missing(receiving: Receiving, message: Message) -> Verdict | None:
    """For a message that C returned in this step, and that ours has not returned. None means that it is not due yet."""
    ours = receiving.ours
    arrivals = receiving.our_trace.arrivals_of(message.step, message.kind)
    if message.detail == "response-notice":
        return Allowed.NO_NOTICE_OF_RESPONSE
    if message.kind == "request" and arrivals and arrivals[0].is_long:
        return Allowed.LONG_REQUEST
    ran_out = ours.signalled or (ours.result == "failed" and ours.errno == errno.ETIMEDOUT)
    if ran_out and not ours.is_stuck and all(arrival.time >= (ours.signalled or ours.ended) for arrival in arrivals):
        return None
    read_in = arrivals[0].read_in if arrivals else None
    uses_descriptor = "poll" in receiving.step.options or "by" in receiving.step.options
    if read_in and uses_descriptor and receiving.verb_of(read_in) == "call" and receiving.is_wanted(message):
        return Allowed.READ_DURING_CALL
    if ours.result == "ok" and ours.messages and receiving.is_wanted(ours.messages[-1]):
        return Allowed.KEPT_MESSAGE
    what = f"the {message.kind} of step {message.step}"
    if ours.is_stuck:
        return Finding("receive returns", receiving.number, f"waits for ever, where C returns {what}")
    got = ", ".join(f"the {other.kind} of step {other.step}" for other in ours.messages) or f"errno {ours.errno}"
    return Finding(f"{message.kind} is received", receiving.number, f"C returns {what}; ours {got}")


def gets_what_c_gets(receiving: Receiving) -> Iterator[Verdict]:
    """A leftover that C returns counts only if ours waits for ever instead."""
    if not receiving.theirs:
        return
    ours_so_far = {(message.kind, message.step): message for message in receiving.ours_so_far()}
    hangs = receiving.ours.result == "waits" and not receiving.theirs.is_stuck
    for message in receiving.theirs.messages:
        same = ours_so_far.get((message.kind, message.step))
        if same and same.detail != message.detail and message.kind != "notice" and receiving.is_wanted(message):
            yield Finding("same data", receiving.number, f"the {message.kind} of step {message.step} differs from C's")
        ends_the_step = hangs and "until" not in receiving.step.options
        if not same and (receiving.is_wanted(message) or ends_the_step) and (why := why_missing(receiving, message)):
            yield why
    if hangs and receiving.theirs.result != "ok":
        text = f"waits for ever, where C's {receiving.theirs.result} with errno {receiving.theirs.errno}"
        yield Finding("receive returns", receiving.number, text)


RULES = [is_prompt_when_readable, keeps_its_timeout, answers_requests, gets_what_c_gets]
