"""Runs the programs of a range of seeds on both libraries, and reports what broke a rule."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from beds.libraries import OURS, Library

from .judge import judge
from .programs import Program, generate
from .shrink import shrink
from .traces import Runner, Trace, runner
from .verdicts import Allowed, Finding


@dataclass(frozen=True)
class Pair:
    ours: Runner
    theirs: Runner

    def traces(self, program: Program) -> tuple[Trace, Trace]:
        self.ours.start(program)
        self.theirs.start(program)
        return self.ours.trace(), self.theirs.trace()

    def finding(self, program: Program, rule: str) -> Finding | None:
        verdicts = judge(program, *self.traces(program))
        return next((verdict for verdict in verdicts if isinstance(verdict, Finding) and verdict.rule == rule), None)

    def shrunk_report(self, seed: int, rule: str) -> str:
        program = shrink(generate(seed), lambda smaller: self.finding(smaller, rule) is not None)
        finding = self.finding(program, rule)
        assert finding, f"seed {seed} broke the rule '{rule}' once, and then did not"
        return "\n".join([
            f"Seed {seed} breaks the rule '{rule}'. Step {finding.step}: {finding.text}.",
            *(f"  {number:2}  {step}" for number, step in enumerate(program, 1)),
            f"  make generated-replay PROGRAM='{'; '.join(map(str, program))}'",
        ])


@contextlib.contextmanager
def pair(reference: Library, ours: Library = OURS) -> Iterator[Pair]:
    """Both run on the reference's libibumad."""
    with runner(ours, reference.companions) as on_ours, runner(reference, ()) as on_theirs:
        yield Pair(on_ours, on_theirs)


@dataclass
class Tally:
    programs: int = 0
    #: The steps that ran on both libraries, by verb and our result.
    steps: Counter[tuple[str, str]] = field(default_factory=Counter)
    exceptions: Counter[Allowed] = field(default_factory=Counter)
    #: For each rule that was broken, the seeds that broke it.
    broken: dict[str, list[int]] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join([
            f"{self.programs} programs; {self.steps.total()} steps ran on both libraries.",
            *(f"Exception {allowed.name}, {self.exceptions[allowed]} times: {allowed.value}" for allowed in Allowed),
            *(f"BROKEN by {len(seeds)} programs: the rule '{rule}'" for rule, seeds in self.broken.items()),
        ])


def search(libraries: Pair, seeds: range) -> Tally:
    tally = Tally()
    for seed in seeds:
        program = generate(seed)
        ours, theirs = libraries.traces(program)
        verdicts = judge(program, ours, theirs)
        tally.programs += 1
        on_both = ours.steps.keys() & theirs.steps.keys()
        tally.steps.update((step.verb, ours.steps[n].result) for n, step in enumerate(program, 1) if n in on_both)
        tally.exceptions.update(verdict for verdict in verdicts if isinstance(verdict, Allowed))
        for rule in dict.fromkeys(verdict.rule for verdict in verdicts if isinstance(verdict, Finding)):
            tally.broken.setdefault(rule, []).append(seed)
    return tally


def reports(libraries: Pair, tally: Tally, per_rule: int) -> Iterator[str]:
    for rule, seeds in tally.broken.items():
        yield from (libraries.shrunk_report(seed, rule) for seed in seeds[:per_rule])
