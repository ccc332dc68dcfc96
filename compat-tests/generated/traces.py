"""Runs programs on one library, and reads what the runner noted about each step. Times are in microseconds."""

import contextlib
import functools
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from beds.libraries import PREFIX, Library, compile_c
from beds.sysfs import SOURCES, sysfs_arguments

from .programs import Program, parse, text_of

#: The query that a signal handler makes has this number added to that of the step that it interrupts.
HANDLER_STEP = 100
#: A class, a LID and a number of hops. No two generated routes have the same length.
Peer = tuple[int, int, int]


@dataclass
class Sent:
    """One try of a request."""

    time: int
    mgmt_class: int
    method: int
    attribute: int
    lid: int
    hops: int
    fate: str

    @property
    def peer(self) -> Peer:
        return self.mgmt_class, self.lid, self.hops


@dataclass
class Arrival:
    """A packet that the kernel queued for reading. `step`, `exchange` and `attempt` say what caused it."""

    kind: str
    step: int
    exchange: int
    attempt: int
    is_long: bool
    time: int
    read_in: int | None = None


@dataclass(frozen=True)
class Message:
    """What a receive handed to the program: a "reply", "request" or "notice" that the step `step` caused."""

    kind: str
    step: int
    #: The digest of a reply or request. For a notice, the kind of packet that the library had read.
    detail: str


@dataclass
class Receive:
    """One call of mad_receive_via or umad_recv."""

    began: int
    was_readable: bool
    ended: int | None = None


@dataclass
class Outcome:
    began: int
    #: The PID of a child, or 0.
    process: int
    ended: int = 0
    #: "ok", "failed", "left" by a jump or a kill, or how it got stuck: "waits", "spins", "deadlocks" or "crashes".
    result: str = ""
    errno: int = 0
    #: The step whose data the call returned, or 0.
    stamp: int = 0
    digest: str = ""
    exchanges: list[list[Sent]] = field(default_factory=list)
    #: The exchanges whose own reply was read before the next one began.
    answered: set[int] = field(default_factory=set)
    receives: list[Receive] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    signalled: int | None = None
    in_handler: int = 0
    #: The step whose pending send had the same TID, if the kernel refused a send for that.
    refused_for: int | None = None
    #: The kind and step of the last message that did not fit the buffer of a read.
    too_long: tuple[str, int] | None = None
    failed_to_respond: bool = False
    descriptors_left: int = 0

    @property
    def is_stuck(self) -> bool:
        return self.result not in ("ok", "failed", "left")

    def ends_of_exchanges(self) -> list[int]:
        return [tries[0].time for tries in self.exchanges[1:]] + [self.ended]


class Trace:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.steps: dict[int, Outcome] = {}
        self.arrivals: list[Arrival] = []
        for line in lines:
            time, number, event, *words = line.split()
            if event == "begin":
                self.steps[int(number)] = Outcome(int(time), int(words[0]))
            elif event == "stuck":
                for unfinished in (outcome for outcome in self.steps.values() if not outcome.result):
                    unfinished.result, unfinished.ended = words[0], int(time)
            else:
                self.add(int(time), int(number), event, words)

    def add(self, time: int, number: int, event: str, words: list[str]) -> None:
        outcome = self.steps[number]
        match event, words:
            case "end", [result, errno, stamp, digest]:
                outcome.ended, outcome.result, outcome.errno = time, result, int(errno)
                outcome.stamp, outcome.digest = int(stamp), digest
            case "sent", [exchange, _, *fields]:
                *numbers, fate, _ = (text.partition("=")[2] for text in fields)
                if int(exchange) == len(outcome.exchanges):
                    outcome.exchanges.append([])
                outcome.exchanges[int(exchange)].append(Sent(time, *(int(text, 0) for text in numbers), fate))
            case "queued", [kind, step, exchange, attempt, length, due]:
                self.arrivals.append(Arrival(kind, int(step), int(exchange), int(attempt), int(length) > 256, int(due)))
            case "read", [kind, step, exchange, attempt, _, due]:
                if (kind, int(step), int(exchange)) == ("reply", number, len(outcome.exchanges) - 1):
                    outcome.answered.add(int(exchange))
                wanted = (kind, int(step), int(exchange), int(attempt), int(due))
                for arrival in self.arrivals:
                    if (arrival.kind, arrival.step, arrival.exchange, arrival.attempt, arrival.time) == wanted:
                        arrival.read_in = number
            case "receiving", [state]:
                outcome.receives.append(Receive(time, state == "readable"))
            case "received", []:
                outcome.receives[-1].ended = time
            case "got", [kind, step, detail]:
                outcome.messages.append(Message(kind, int(step), detail))
            case "signal", []:
                outcome.signalled = time
            case "resumed", []:
                outcome.in_handler = time - (outcome.signalled or 0)
            case "refused", [step]:
                outcome.refused_for = int(step)
            case "too-long", [kind, step, *_]:
                outcome.too_long = kind, int(step)
            case "response-failed", _:
                outcome.failed_to_respond = True
            case "closed", [count]:
                outcome.descriptors_left = int(count)

    def arrivals_of(self, step: int, kind: str) -> list[Arrival]:
        return [arrival for arrival in self.arrivals if (arrival.step, arrival.kind) == (step, kind)]


@functools.cache
def runner_program() -> Path:
    sources = [source for source in sorted(SOURCES.glob("*.c")) if source.name != "sysfs.c"]
    linked = [f"-L{PREFIX}/lib", "-libmad", "-libumad", "-Wl,-z,now"]
    return compile_c("generated", "-U_FORTIFY_SOURCE", *sources, *sysfs_arguments(), *linked)


@dataclass(frozen=True)
class Runner:
    process: subprocess.Popen[str]

    def start(self, program: Program) -> None:
        assert self.process.stdin
        self.process.stdin.write(text_of(program) + "\0")
        self.process.stdin.flush()

    def trace(self) -> Trace:
        assert self.process.stdout
        lines = []
        while (line := self.process.stdout.readline()) != "done\n":
            assert line, "the runner has ended"
            lines.append(line)
        trace = Trace(lines)
        assert trace.steps[1].result == "ok", "the port could not be opened"
        return trace


@contextlib.contextmanager
def runner(library: Library, companions: tuple[Path, ...]) -> Iterator[Runner]:
    """The witness proves which libibmad the runner loaded. `companions` has the libibumad to run it on."""
    with tempfile.NamedTemporaryFile() as witness:
        environment = library.environment(Path(witness.name), companions, {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([runner_program()], env=environment, text=True, **pipes) as process:
            running = Runner(process)
            running.start(parse("open"))
            running.trace()
            library.assert_served(Path(witness.name))
            yield running
