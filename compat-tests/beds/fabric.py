"""A fat tree under ibsim and OpenSM, and programs on its hosts."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .libraries import PROGRAMS, ROOT, Library, Result, Word, distribution, shared_object


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"waited a minute for {what}"
        time.sleep(0.02)


@dataclass(frozen=True)
class Fabric:
    folder: Path
    preload: tuple[Path, ...]
    socket: str

    def with_whole_mads(self) -> "Fabric":
        """For programs that read all of a MAD; whole_mads.c says why."""
        return replace(self, preload=(*self.preload, shared_object(PROGRAMS / "whole_mads.c")))

    def settings(self, host: int, extra: Mapping[str, str]) -> dict[str, str]:
        return {"IBSIM_SOCKNAME": self.socket, "SIM_HOST": f"Host{host}", **extra}

    def run(
        self, library: Library, *command: Word, host: int = 2, preload: Iterable[Path] = (),
        env: Mapping[str, str] | None = None, **options: Any,
    ) -> Result:
        settings = self.settings(host, env or {})
        return library.run(*command, preload=[*preload, *self.preload], env=settings, cwd=self.folder, **options)

    def lid(self, host: int, route: str = "0") -> int:
        return int(self.run(distribution(), "/usr/sbin/ibaddr", "-L", "-D", route, host=host).stdout.split()[2])

    def console(self, command: str) -> None:
        log = self.folder / "ibsim.log"
        prompts = log.read_text().count("sim>")
        (self.folder / "console").write_text(command + "\n")
        wait_until(lambda: log.read_text().count("sim>") > prompts, command)

    @contextlib.contextmanager
    def background(
        self, library: Library, *command: Word, host: int = 2, preload: Iterable[Path] = (),
        env: Mapping[str, str] | None = None, **options: Any,
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Starts a program on a host, and in the end kills it if it still runs."""
        with tempfile.NamedTemporaryFile() as file:
            witness = Path(file.name)
            settings = library.environment(witness, [*preload, *self.preload], self.settings(host, env or {}))
            process = subprocess.Popen([str(word) for word in command], env=settings, cwd=self.folder, **options)
            try:
                yield process
                library.assert_served(witness)
            finally:
                process.kill()
                process.wait()

    @contextlib.contextmanager
    def server(self, library: Library, *command: Word, host: int) -> Iterator[None]:
        """Keeps a program running on a host, from the moment that it waits for requests."""
        with self.background(library, *command, host=host, env={"SIM_SET_ISSM": "1"}) as process:
            wait_until(lambda: process.poll() is not None or is_waiting(process.pid), f"{command} to start")
            yield
            assert process.poll() is None, f"{command} has ended"


def is_waiting(pid: int) -> bool:
    """Whether ibsim's preload has started its thread, and the program has then been asleep for a while."""

    def sleeps() -> int | None:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        state, count = (line.split()[1] for line in lines if line.startswith(("State", "vol")))
        return int(count) if state == "S" else None

    before = sleeps()
    time.sleep(0.1)
    after = sleeps()
    # A thread that shares its port looks up every 20 ms.
    return len(os.listdir(f"/proc/{pid}/task")) > 1 and before is not None and after is not None and after - before <= 6


@contextlib.contextmanager
def simulated_fabric(
    leaves: int = 2, hosts_per_leaf: int = 3, lids: Path | None = None, topology: Path | None = None, opensm: str = ""
) -> Iterator[Fabric]:
    """`lids` is a file like the guid2lid that OpenSM leaves in a fabric's folder. with-fabric.sh explains the last two."""
    announce = 'echo "$FABRIC_DIR" "$UMAD2SIM" "$IBSIM_SOCKNAME"; cat'
    command = [str(ROOT / "scripts/with-fabric.sh"), str(leaves), str(hosts_per_leaf), "sh", "-c", announce]
    settings = {**os.environ, "FABRIC_LIDS": str(lids or ""), "FABRIC_TOPOLOGY": str(topology or ""), "FABRIC_OPENSM": opensm}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=settings) as script:
        assert script.stdout
        folder, preload, socket = script.stdout.readline().split()
        yield Fabric(Path(folder), (Path(preload),), socket)
