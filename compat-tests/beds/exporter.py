"""The installed ibmad-exporter, run once or left running under ibsim."""

import contextlib
import functools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .fabric import Fabric, wait_until
from .libraries import PREFIX, ROOT, Result, Word, distribution, run
from .metrics import Metrics, parse, parse_unchecked

#: The linked ports of simulated_fabric(): two spines, two leaves and six hosts.
PORTS = 2 * 2 + 2 * 5 + 6


@functools.cache
def exporter() -> Path:
    """Builds and stages the program at its first use. IBMAD_EXPORTER names another, such as a debug build."""
    if other := os.environ.get("IBMAD_EXPORTER"):
        return Path(other)
    run("make", "-s", "stage-exporter", f"STAGE={PREFIX}", cwd=ROOT, timeout=3600)
    return PREFIX / "bin/ibmad-exporter"


def export(fabric: Fabric, *arguments: Word, **options: Any) -> Result:
    """ibsim's preload needs a libibmad. It gets the C library, since the exporter must work beside any."""
    return fabric.run(distribution(), exporter(), *arguments, **options)


@dataclass(frozen=True)
class Watcher:
    """Follows the file that a running exporter replaces after each sweep."""

    file: Path
    log: Callable[[], str]
    has_ended: Callable[[], bool]

    def sweeps(self) -> Iterator[str]:
        """Yields the text of each new sweep, for five minutes at most."""
        deadline, last = time.monotonic() + float(os.environ.get("IBMAD_PATIENCE", 300)), ""
        while time.monotonic() < deadline and not self.has_ended():
            with contextlib.suppress(FileNotFoundError):
                if (text := self.file.read_text()) != last:
                    yield (last := text)
            time.sleep(0.02)
        seen = parse_unchecked(last)
        raise AssertionError(f"in vain; failed: {seen.failed}, down: {seen.down}, {seen.own}, log:\n{self.log()}")

    def until(self, condition: Callable[[Metrics], object], always: Callable[[Metrics], object] = bool) -> Metrics:
        """Waits for a sweep that meets `condition`. Each sweep on the way must meet `always`."""
        for text in self.sweeps():
            metrics = parse_unchecked(text)
            assert always(metrics), text
            if condition(metrics):
                break
        return parse(text)

    def healthy(self, ports: int = PORTS) -> Metrics:
        return self.until(lambda seen: len(seen.ports) == ports and not seen.failed and not seen.down)

    def after(self, metric: str, times: int = 2) -> Metrics:
        """Waits until one of the exporter's timestamps has changed so often. Twice gives a whole new round."""
        stamps: set[float] = set()
        return self.until(lambda seen: stamps.add(seen.own[metric]) or len(stamps) > times)

    @property
    def address(self) -> tuple[str, int]:
        """Where it listens, after `--listen 127.0.0.1:0`."""
        wait_until(lambda: "serving" in self.log() or self.has_ended(), "the server")
        (port,) = re.findall(r"serving http://127.0.0.1:(\d+)/metrics", self.log())
        return "127.0.0.1", int(port)


@contextlib.contextmanager
def watching(fabric: Fabric, *arguments: Word, **options: Any) -> Iterator[tuple[Watcher, "subprocess.Popen[bytes]"]]:
    """Leaves the exporter running on Host2, and in the end expects SIGTERM to stop it."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        file = Path(folder, "infiniband.prom")
        command = [exporter(), "-i", 0.25, "-o", file, *arguments]
        with fabric.background(distribution(), *command, stderr=log, **options) as process:
            yield Watcher(file, Path(log.name).read_text, lambda: process.poll() is not None), process
            process.terminate()
            assert process.wait(60) == 0
