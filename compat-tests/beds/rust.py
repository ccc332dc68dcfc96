"""Builds programs on the ibmad crate, and reads what programs/crate_user.rs prints."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from .libraries import ROOT, run

CARGO = os.environ.get("CARGO", "cargo")
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


@functools.cache
def rust_example(name: str, release: bool = False) -> Path:
    """Builds one of the crate's examples. Only benchmarks ask for a release build, whose linking is slow."""
    profile = ["--release"] if release else []
    run(CARGO, "build", "--quiet", "--locked", *profile, "-p", "ibmad", "--example", name, cwd=ROOT, timeout=1800)
    return TARGET / ("release" if release else "debug") / "examples" / name


@dataclass(frozen=True)
class FoundPort:
    """A value that the crate does not have is "-". `best` is given only for a degraded link."""

    kind: str
    guid: str
    lid: str
    state: str
    rate: str
    best: str
    peer: str
    has_counters: str


@dataclass(frozen=True)
class Found:
    """The result of one discovery. Ports are named like "Leaf1:3"."""

    source: str
    local: str
    ports: dict[str, FoundPort]
    problems: list[str]

    @classmethod
    def parse(cls, output: str) -> "Found":
        first, *rows, last = (line.split("|") for line in output.splitlines())
        assert first[0] == "source" and last == ["passed"], output
        ports = {f"{row[1]}:{row[2]}": FoundPort(*row[3:]) for row in rows if row[0] == "port"}
        problems = sorted(f"{row[1]} {row[2]}:{row[3]}" for row in rows if row[0] == "problem")
        return cls(first[1], first[2], ports, problems)
