"""Reading what the programs built on probe.h print, and comparing two such transcripts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

#: The values that each key had in one case, in order.
Case = dict[str, list[str]]


@dataclass(frozen=True)
class Difference:
    name: str
    key: str
    our_case: Case
    their_case: Case

    @property
    def ours(self) -> list[str]:
        return self.our_case.get(self.key, [])

    @property
    def theirs(self) -> list[str]:
        return self.their_case.get(self.key, [])

    def matches(self, name: str, key: str) -> bool:
        return bool(re.match(name, self.name) and re.fullmatch(key, self.key))

    def __repr__(self) -> str:
        return f"{self.name} {self.key}:\n  ours   {self.ours}\n  theirs {self.theirs}"


def parse(transcript: str) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    case: Case = defaultdict(list)
    for line in without_pids(transcript).splitlines():
        key, _, value = line.partition(" ")
        if key == "==":
            case = cases[value] = defaultdict(list)
        else:
            case[key].append(value)
    return cases


def without_pids(text: str) -> str:
    return re.sub(r"\b(ibwarn|ibpanic|ibdebug): \[\d+\]", r"\1:", text)


def differences(ours: dict[str, Case], theirs: dict[str, Case]) -> Iterator[Difference]:
    """Over the cases that the reference has; an older one lacks some."""
    for name, their_case in theirs.items():
        our_case = ours[name]
        for key in sorted({*our_case, *their_case}):
            if our_case.get(key) != their_case.get(key):
                yield Difference(name, key, our_case, their_case)


def unexplained(found: Iterable[Difference], rules: Iterable[Callable[[Difference], bool]]) -> list[Difference]:
    rules = list(rules)
    return [difference for difference in found if not any(rule(difference) for rule in rules)]
