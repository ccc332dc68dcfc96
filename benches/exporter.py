"""ibmad-exporter on fake fabrics: its speed against stock ibqueryerrors, and its cost on large fabrics."""

import contextlib
import gzip
import http.client
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from beds.exporter import exporter
from beds.libraries import Word, distribution, rdma_core_65, run
from fake_fabric import LARGE, MEDIUM, SMALL, FatTree

ROUNDS = 5
#: This allows for one sweep and its output on a busy machine.
PATIENCE_S = 600


@dataclass(frozen=True)
class Daemon:
    pid: int
    port: int
    file: Path

    def own_metric(self, name: str) -> float:
        """Reads one of the exporter's own metrics, which stand at the start of its file."""
        with self.file.open() as text:
            return float(re.findall(rf"^infiniband_{name}{{.*}} (\S+)$", text.read(4000), re.M)[0])

    def wait_for_sweep(self) -> None:
        def stamp() -> float | None:
            return self.own_metric("sweep_timestamp_seconds") if self.file.exists() else None

        before, deadline = stamp(), time.monotonic() + PATIENCE_S
        while stamp() == before:
            assert time.monotonic() < deadline, "the exporter makes no sweep"
            time.sleep(0.02)

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) * 1024 / 1e6

    def scrape(self, encoding: str) -> tuple[float, bytes]:
        began = time.perf_counter()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)) as connection:
            connection.request("GET", "/metrics", headers={"Accept-Encoding": encoding})
            body = connection.getresponse().read()
        return time.perf_counter() - began, body


@contextlib.contextmanager
def daemon(fabric: FatTree, interval: float) -> Iterator[Daemon]:
    """Starts the exporter, and yields it after the sweep that follows its discovery."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "infiniband.prom")
        command = [str(exporter()), "--listen", "127.0.0.1:0", "-o", str(file), "-i", str(interval)]
        with subprocess.Popen(command, env=fabric.environment(), stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                running = Daemon(process.pid, int(re.findall(r":(\d+)/metrics", process.stderr.readline())[0]), file)
                running.wait_for_sweep()
                yield running
            finally:
                process.kill()


def assert_read_everything(text: bytes, fabric: FatTree) -> None:
    assert len(re.findall(rb"^infiniband_port_failed.* 0$", text, re.M)) == fabric.linked_ports
    assert re.search(rb"^infiniband_sweep_unverified_ports.* 0$", text, re.M)


def export_once(fabric: FatTree, *arguments: Word) -> tuple[float, bytes]:
    with tempfile.NamedTemporaryFile() as file:
        program, environment, began = exporter(), fabric.environment(), time.perf_counter()
        run(program, "-o", file.name, *arguments, env=environment)
        took, text = time.perf_counter() - began, Path(file.name).read_bytes()
    assert_read_everything(text, fabric)
    return took, text


def against_ibqueryerrors() -> None:
    reference = rdma_core_65() or distribution()
    assert reference.tools
    stock, cold, later = [], [], []
    for _ in range(ROUNDS):
        cold.append(export_once(SMALL)[0])
        began = time.perf_counter()
        done = SMALL.run(reference, reference.tools / "ibqueryerrors", check=False)
        stock.append(time.perf_counter() - began)
        assert f"{SMALL.nodes} nodes checked" in done.stdout, done
    with daemon(SMALL, 1) as running:
        for _ in range(ROUNDS):
            running.wait_for_sweep()
            later.append(running.own_metric("sweep_duration_seconds"))
            assert_read_everything(running.file.read_bytes(), SMALL)
    theirs = statistics.median(stock)
    print(f"{SMALL.nodes} nodes, replies after 1 ms: ibqueryerrors on the C library {theirs:.2f} s")
    for case, times, goal in (("from a cold start", cold, 9), ("a later sweep", later, 50)):
        ours = statistics.median(times)
        print(f"  {case}: {ours:.3f} s, {theirs / ours:.1f}x as fast (goal {goal})", flush=True)


def cost(fabric: FatTree, interval: float, rounds: int) -> tuple[float, float]:
    """Prints what a fabric costs, and returns the CPU seconds of a sweep and the megabytes, both for each port."""
    with daemon(fabric, interval) as running:
        start = running.cpu_seconds()
        for _ in range(rounds):
            running.wait_for_sweep()
        cpu = (running.cpu_seconds() - start) / rounds
        (packed_s, packed), (plain_s, text) = running.scrape("gzip"), running.scrape("identity")
        running.wait_for_sweep()
        memory = running.peak_megabytes()
    assert_read_everything(text, fabric)
    assert gzip.decompress(packed).count(b"\n") == text.count(b"\n")
    goals = [" (goal 1)", " (goal 256)"] if fabric is MEDIUM else ["", ""]
    print(f"{fabric.nodes} nodes with {fabric.linked_ports} ports; the fake's own work is counted too:")
    print(f"  a sweep and its file: {cpu:.2f} CPU s{goals[0]}; peak memory {memory:.0f} MB{goals[1]}")
    print(f"  a scrape: {plain_s:.2f} s, or with gzip {packed_s:.2f} s for {len(packed) / 1e6:.1f} MB{goals[0]}", flush=True)
    return cpu / fabric.linked_ports, memory / fabric.linked_ports


def sizes() -> None:
    for groups in ("traffic,errors,links", "errors,links", "traffic", "errors", "links"):
        text = export_once(MEDIUM, "--metrics", groups)[1]
        series = text.count(b"\ninfiniband_")
        print(f"{MEDIUM.linked_ports} ports with --metrics {groups}: {series} series, {len(text) / 1e6:.0f} MB")


def main() -> None:
    against_ibqueryerrors()
    medium, large = cost(MEDIUM, 5, ROUNDS), cost(LARGE, 20, 3)
    time_ratio, memory_ratio = (more / less for more, less in zip(large, medium, strict=True))
    print(f"  for each port, against the smaller fabric: {time_ratio:.2f}x the time, {memory_ratio:.2f}x the memory (goal 1)")
    sizes()


if __name__ == "__main__":
    main()
