"""Applies the rules to each step of a program, given its traces on both libraries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from . import call_rules, receive_rules
from .call_rules import Call
from .programs import DEFAULT_TIMEOUT, Program, Step
from .receive_rules import Receiving, reuses_pending_tid
from .traces import HANDLER_STEP, Outcome, Peer, Trace
from .verdicts import Finding, Verdict

MINUTE = 60_000_000
#: The query that runner/steps.c makes in a signal handler.
HANDLERS_QUERY = Step("call", {"function": "smp_query", "lid": "9", "timeout": "100"})


@dataclass
class Port:
    """What the program has set, and what the port has seen."""

    tries: int | None = None
    timeout: int = DEFAULT_TIMEOUT
    #: When each peer was found silent through all the tries that the program had set.
    silent_since: dict[Peer, int] = field(default_factory=dict)
    #: The peers that have left any request unanswered.
    doubtful_peers: frozenset[Peer] = frozenset()

    def timeout_of(self, step: Step) -> float:
        """Returns the timeout of each of a call's exchanges, in microseconds."""
        timeout = int(step.options.get("timeout", 0))
        # The C library ignores the timeout of a look-up, so ours takes it only if it is longer than the port's.
        if not timeout or step.options["function"].startswith("ib_resolve"):
            return 1000 * max(timeout, self.timeout)
        return math.inf if timeout < 0 else 1000 * timeout

    def note_silence(self, outcome: Outcome, timeout: float) -> None:
        """Anything but plain loss may count as an answer, so it ends a peer's silence."""
        for tries in outcome.exchanges:
            peer = tries[0].peer
            if any(sent.fate != "ok" for sent in tries):
                self.doubtful_peers |= {peer}
            if any(sent.fate != "lost" for sent in tries):
                self.silent_since.pop(peer, None)
            elif outcome.result == "failed" and len(tries) == self.tries != 1 and not outcome.signalled:
                if outcome.ended - tries[-1].time > timeout - 1000:
                    self.silent_since[peer] = outcome.began


def judge_call(number: int, step: Step, port: Port, ours: Trace, theirs: Trace) -> Iterator[Verdict]:
    outcome = ours.steps[number]
    silent = frozenset(peer for peer, since in port.silent_since.items() if outcome.ended - since < MINUTE)
    on_c = theirs.steps.get(number)
    timeout = port.timeout_of(step)
    is_longer = step.options["function"].startswith("ib_resolve") and timeout > 1000 * port.timeout
    call = Call(number, step, timeout, is_longer, port.tries, silent, port.doubtful_peers, outcome, on_c, ours, theirs)
    for rule in call_rules.RULES:
        yield from rule(call)
    port.note_silence(outcome, timeout)


def judge_step(number: int, program: Program, port: Port, ours: Trace, theirs: Trace) -> Iterator[Verdict]:
    step, outcome, on_c = program[number - 1], ours.steps[number], theirs.steps.get(number)
    if number + HANDLER_STEP in ours.steps:
        yield from judge_call(number + HANDLER_STEP, HANDLERS_QUERY, port, ours, theirs)
    if step.verb == "call":
        yield from judge_call(number, step, port, ours, theirs)
    elif step.verb == "receive":
        for rule in receive_rules.RULES:
            yield from rule(Receiving(number, program, outcome, on_c, ours, theirs))
    elif outcome.is_stuck:
        yield Finding("step returns", number, f"never returns: it {outcome.result}")
    elif on_c and on_c.result == "ok" and outcome.result != "ok" and not reuses_pending_tid(step, outcome, program):
        yield Finding("send succeeds", number, f"succeeds on C, but failed with errno {outcome.errno}")
    elif outcome.descriptors_left:
        yield Finding("close", number, "left the descriptor open")
    elif outcome.ended - outcome.began > 2000 and step.verb != "sleep":
        yield Finding("time", number, f"took {(outcome.ended - outcome.began) / 1000} ms")
    # A reply that no blocking call waits for may also show that its peer is alive.
    late_replies = (each for each in ours.arrivals if each.kind == "reply" and each.read_in == number != each.step)
    if step.verb == "send" or any(late_replies):
        port.silent_since.clear()


def judge(program: Program, ours: Trace, theirs: Trace) -> list[Verdict]:
    verdicts: list[Verdict] = []
    port, parents_port = Port(), None
    for number, step in enumerate(program, 1):
        if number in ours.steps:
            verdicts += judge_step(number, program, port, ours, theirs)
        if step.verb == "set":
            port.tries = int(step.options.get("tries", 0)) or port.tries
            port.timeout = int(step.options.get("timeout", port.timeout))
        elif step.verb == "reopen" and "port" not in program[0].options:
            port = Port()
        elif step.verb == "fork" and not parents_port:
            parents_port, port = port, replace(port, silent_since=dict(port.silent_since))
        elif step.verb == "exit" and parents_port:
            port, parents_port = parents_port, None
    return verdicts
