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

#: A receive that finds only a stale packet may wait this long for a reply that the program awaits.
GRACE = 20_000
PROMPT = GRACE + 2000
#: The virtual time that the system calls between the end of a wait and the return of the call may take.
RETURNING = 5


@dataclass(frozen=True)
class Receiving:
    """One step that receives, as both libraries ran it."""

    number: int
    program: Program
    ours: Outcome
    #: This is None if the C library got stuck in an earlier step.
    theirs: Outcome | None
    our_trace: Trace
    their_trace: Trace

    @property
    def step(self) -> Step:
        return self.program[self.number - 1]

    def verb_of(self, number: int) -> str:
        return "call" if number > HANDLER_STEP else self.program[number - 1].verb

    def is_wanted(self, message: Message) -> bool:
        """A peer's request, or the reply or notice of a send. All else is left over from a call or a response."""
        if message.kind == "notice":
            # A vendor or baseboard call with the method Send does not wait either.
            is_send = message.step < HANDLER_STEP and self.program[message.step - 1].options.get("method") == "send"
            return message.detail == "notice" and (is_send or self.verb_of(message.step) == "send")
        return self.verb_of(message.step) in ("send", "peer")

    def has_passed_over_long_reply(self, step: int) -> bool:
        """Whether the long reply to that step met a blocking call of ours, or failed an earlier receive."""
        for number, outcome in self.our_trace.steps.items():
            is_earlier_failure = number < self.number and outcome.errno == errno.ENOSPC
            if is_earlier_failure and outcome.too_long == ("reply", step):
                return True
        replies = self.our_trace.arrivals_of(step, "reply")
        return any(reply.is_long and reply.read_in and self.verb_of(reply.read_in) == "call" for reply in replies)

    def was_overtaken(self, step: int) -> bool:
        """Whether the reply to an earlier send reached ours after that step."""
        began = self.our_trace.steps[step].began
        replies = (each for each in self.our_trace.arrivals if each.kind == "reply" and each.time > began)
        return any(reply.step < step and self.verb_of(reply.step) == "send" for reply in replies)

    def was_signalled_at_a_point(self, number: int) -> bool:
        """Such a signal comes at different moments of the two libraries' calls, so their leftovers differ."""
        number %= HANDLER_STEP
        return "point" in self.program[number - 1].options and bool(self.our_trace.steps[number].signalled)

    def had_message_of(self, step: int, trace: Trace) -> bool:
        """Whether a receive before this one has returned a message that stems from that step."""
        earlier = (outcome for number, outcome in trace.steps.items() if number < self.number)
        return any(message.step == step for outcome in earlier for message in outcome.messages)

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
    if receiving.ours.result == "failed" and receiving.ours.errno == errno.ETIMEDOUT:
        took = receiving.ours.ended - max([receiving.ours.began] + [each.began for each in receiving.ours.receives])
        if timeout < 0 or took < timeout:
            yield Finding("receive's time", receiving.number, f"timed out after {took / 1000} ms")
    if receiving.ours.is_stuck and receiving.ours.result != "waits":
        yield Finding("receive returns", receiving.number, f"never returns: it {receiving.ours.result}")


def answers_requests(receiving: Receiving) -> Iterator[Verdict]:
    if receiving.ours.failed_to_respond:
        yield Finding("response succeeds", receiving.number, "mad_respond_via failed")


def due_time(receiving: Receiving, message: Message) -> int:
    """When a message that C has returned should reach ours: as long after the step that caused it as on C."""
    theirs = receiving.their_trace
    delay = theirs.arrivals_of(message.step, message.kind)[0].time - theirs.steps[message.step].began
    return receiving.our_trace.steps[message.step].began + delay


def may_come_first(receiving: Receiving, leftover: Message, due: int, grace: int) -> bool:
    """Whether mad_receive_via may return a leftover of a blocking call, although a message is due at that time."""
    receive = receiving.ours.receives[-1]
    theirs = receiving.their_trace
    on_c = (arrival for arrival in theirs.arrivals if arrival.step == leftover.step != arrival.read_in)
    is_still_to_come_on_c = all(arrival.time > theirs.steps[receiving.number].ended for arrival in on_c)
    # The program gets that call's leftover once from each library, but from the C library in an earlier receive.
    had_on_c, had_on_ours = (receiving.had_message_of(leftover.step, trace) for trace in (theirs, receiving.our_trace))
    came_sooner_on_c = had_on_c and not had_on_ours
    is_at_another_time = receive.was_readable or is_still_to_come_on_c or came_sooner_on_c
    is_of_other_process = receiving.our_trace.steps[leftover.step].process != receiving.ours.process
    return is_of_other_process or (due > receive.began + grace and is_at_another_time)


def reuses_pending_tid(step: Step, outcome: Outcome, program: Program) -> bool:
    """The kernel refuses the TID of the program's own pending send under either library, so only luck differs."""
    holder = outcome.refused_for
    return "tid" in step.options and holder is not None and holder < HANDLER_STEP and program[holder - 1].verb == "send"


def why_missing(receiving: Receiving, message: Message) -> Verdict | None:
    """For a message that the program wants, that C returned in this step, and that ours has not returned.

    None means that the two runs cannot be compared here, for example because the message is not due yet on ours.
    """
    ours, options = receiving.ours, receiving.step.options
    arrival = next(iter(receiving.our_trace.arrivals_of(message.step, message.kind)), None)
    cause = receiving.program[message.step - 1]
    last = ours.messages[-1] if ours.messages else None
    if message.step not in receiving.our_trace.steps:
        # A signal killed the child before that step on ours only. The rules for calls judge that.
        return None
    if not arrival and reuses_pending_tid(cause, receiving.our_trace.steps[message.step], receiving.program):
        return None
    if arrival and arrival.is_long and message.kind == "request":
        return Allowed.LONG_REQUEST
    if message.kind == "reply" and receiving.has_passed_over_long_reply(message.step):
        return Allowed.LONG_REPLY_NOT_READ
    due = arrival.time if arrival else due_time(receiving, message)
    ran_out = ours.signalled or (ours.result == "failed" and ours.errno == errno.ETIMEDOUT)
    if ran_out and not ours.is_stuck and due >= (ours.signalled or ours.ended) - RETURNING:
        return None
    if not arrival and "tid" in cause.options and receiving.was_overtaken(message.step):
        # The program has reused a TID, and the kernel took the reply to its earlier send for this one's.
        return None
    if not arrival and message.kind == "reply" and receiving.our_trace.arrivals_of(message.step, "notice"):
        # That send had timed out. Its reply reached the C library only as that of a later send with the same TID.
        return None
    if ours.errno == errno.ENOSPC and ours.too_long and ours.too_long[0] == "request" and "by" in options:
        # The program meets a long request here that it met in an earlier step on the C library.
        return Allowed.KEPT_MESSAGE
    if arrival and arrival.read_in and receiving.verb_of(arrival.read_in) == "call":
        in_other_process = receiving.our_trace.steps[arrival.read_in].process != ours.process
        if "poll" in options or "by" in options or in_other_process:
            return Allowed.READ_DURING_CALL
    if ours.result == "ok":
        if not last or receiving.is_wanted(last):
            return Allowed.KEPT_MESSAGE
        if last.detail == "request":
            return Allowed.LONG_REQUEST
        if receiving.was_signalled_at_a_point(last.step):
            return None
        # The library can wait for the reply to a send, but cannot know that a request is about to come.
        grace = 0 if message.kind == "request" else GRACE
        if may_come_first(receiving, last, due, grace) or "by" in options or "by" in cause.options:
            return Allowed.LEFTOVER_FIRST
    what = f"the {message.kind} of step {message.step}"
    if ours.is_stuck:
        return Finding("receive returns", receiving.number, f"waits for ever, where C returns {what}")
    got = ", ".join(f"the {other.kind} of step {other.step}" for other in ours.messages) or f"errno {ours.errno}"
    return Finding(f"{message.kind} is received", receiving.number, f"C returns {what}; ours {got}")


def why_no_leftover(receiving: Receiving, step: int) -> Verdict:
    """For a receive that a leftover of `step` ends on C, and that waits for ever on ours."""
    if any((arrival.step, arrival.read_in) == (step, receiving.number) for arrival in receiving.our_trace.arrivals):
        return Finding("receive returns", receiving.number, f"reads the leftover of step {step}, and waits for ever")
    return Allowed.NO_LEFTOVER


def why_waiting(receiving: Receiving, theirs: Outcome) -> Verdict:
    """For a receive that fails on C, and waits for ever on ours."""
    match theirs.too_long:
        case "request", _:
            return Allowed.LONG_REQUEST
        case "reply", step if receiving.has_passed_over_long_reply(step):
            return Allowed.LONG_REPLY_NOT_READ
        case "reply", step if receiving.verb_of(step) == "call":
            return why_no_leftover(receiving, step)
    text = f"waits for ever, where C's {theirs.result} with errno {theirs.errno}"
    return Finding("receive returns", receiving.number, text)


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
        if not same and receiving.is_wanted(message):
            yield from filter(None, [why_missing(receiving, message)])
        elif not same and hangs and "until" not in receiving.step.options:
            yield why_no_leftover(receiving, message.step)
    if hangs and receiving.theirs.result != "ok":
        yield why_waiting(receiving, receiving.theirs)


RULES = [is_prompt_when_readable, keeps_its_timeout, answers_requests, gets_what_c_gets]
