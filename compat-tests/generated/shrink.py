"""Makes a program shorter and plainer while it still fails."""

import re
from collections.abc import Callable, Iterator

from .programs import Program, Step


def plainer_fates(fates: str) -> Iterator[str]:
    """Yields the fates with one exchange or try fewer, or with one fate made simpler."""
    for fate in re.finditer(r"[^,/]+", fates):
        before, after = fates[: fate.start()], fates[fate.end() :]
        if before or after:
            yield before + after[1:] if after else before[:-1]
        if fate[0] != "ok":
            for simpler in dict.fromkeys(["ok", "lost", fate[0].partition(":")[0]]):
                if simpler != fate[0]:
                    yield before + simpler + after


def plainer_steps(step: Step) -> Iterator[Step]:
    for name in step.options:
        if name != "function":
            yield Step(step.verb, {other: value for other, value in step.options.items() if other != name})
    for fates in plainer_fates(step.options.get("fates", "")):
        yield Step(step.verb, {**step.options, "fates": fates})
    if step.options.get("function", "smp_query") != "smp_query":
        yield Step(step.verb, {**step.options, "function": "smp_query"})


def smaller_programs(program: Program) -> Iterator[Program]:
    """The first step stays, since it opens the port."""
    for length in (len(program) // 2, 3, 2, 1):
        for start in reversed(range(1, len(program) - length + 1) if length else []):
            yield program[:start] + program[start + length :]
    for index, step in enumerate(program):
        for plainer in plainer_steps(step):
            yield [*program[:index], plainer, *program[index + 1 :]]


def shrink(program: Program, fails: Callable[[Program], bool]) -> Program:
    while smaller := next(filter(fails, smaller_programs(program)), None):
        program = smaller
    return program
