"""The long search, and the replay of one program. make/generated.mk has the commands."""

import argparse
import sys

from beds.libraries import OURS, distribution, rdma_core_65

from .judge import judge
from .programs import Program, parse
from .search import Pair, pair, reports, search
from .verdicts import Finding


def replay(libraries: Pair, program: Program) -> bool:
    ours, theirs = libraries.traces(program)
    for name, trace in (("the C library", theirs), ("ours", ours)):
        print(f"\nOn {name}:\n{'ms':>10}  step")
        for time, number, event in (line.rstrip().split(maxsplit=2) for line in trace.lines):
            is_in_program = event.startswith("begin") and int(number) <= len(program)
            text = program[int(number) - 1] if is_in_program else f"    {event}"
            print(f"{int(time) / 1000:10.3f}  {number:>3}  {text}")
    verdicts = judge(program, ours, theirs)
    print("", *verdicts or ["No rule is broken."], sep="\n")
    return not any(isinstance(verdict, Finding) for verdict in verdicts)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to run")
    parser.add_argument("--reports", type=int, default=2, help="how many programs to shrink for each broken rule")
    parser.add_argument("--replay", type=parse, help="a program, with semicolons between its steps")
    options = parser.parse_args()
    reference = rdma_core_65() or distribution()
    with pair(reference) as libraries:
        print(f"{OURS.path}\nagainst {reference.path}", flush=True)
        if options.replay:
            return replay(libraries, options.replay)
        tally = search(libraries, range(options.first, options.first + options.count))
        print(tally, flush=True)
        for report in reports(libraries, tally, options.reports):
            print(f"\n{report}", flush=True)
        return not tally.broken


sys.exit(0 if main() else 1)
