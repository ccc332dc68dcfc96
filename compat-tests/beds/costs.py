"""What a blocking call costs besides time."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .libraries import ROOT, Library, compile_c, run
from .sysfs import sysfs_arguments


@dataclass(frozen=True)
class Costs:
    allocations: int
    libibumad_calls: int
    other_system_calls: int


@functools.cache
def two_library_program(source: str, *libraries: Path) -> Path:
    """A benchmark that is linked to no libibmad, and loads them itself."""
    linked = ["-Wl,--no-as-needed", *libraries, "-libumad"] if libraries else ["-rdynamic"]
    return compile_c(f"bench-{Path(source).stem}", "-std=gnu2x", ROOT / "benches" / source, *linked)


def blocking_query_program() -> Path:
    """It runs both libraries on the real libibumad."""
    source = ROOT / "benches/blocking_query.c"
    return compile_c("bench-blocking_query", "-std=gnu2x", source, *sysfs_arguments(), "-Wl,--no-as-needed", "-libumad")


def query_costs(library: Library, queries: int) -> Costs:
    def traced(count: int) -> tuple[list[str], int]:
        with tempfile.NamedTemporaryFile("r") as trace:
            words = run("strace", "-o", trace.name, two_library_program("calls.c"), library.path, f"-{count}").stdout.split()
            return words, len(trace.readlines())

    (words, system_calls), (_, without_queries) = traced(queries), traced(0)
    return Costs(int(words[0]), int(words[2]), system_calls - without_queries)
