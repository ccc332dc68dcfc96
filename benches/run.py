"""Every figure of docs/performance.md, as a ratio to the C library in one run. Arguments choose parts."""

import contextlib
import functools
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import discovery
import exporter
from beds.costs import blocking_query_program, query_costs, two_library_program
from beds.fabric import simulated_fabric
from beds.guest import booted
from beds.kernels import debian_12, newest
from beds.libraries import OURS, ROOT, Library, distribution, fake_umad, program, rdma_core_65, run, shared_object
from beds.roce import add_soft_roce
from beds.subnet import subnet

BENCHES = ROOT / "benches"
REFERENCE = rdma_core_65() or distribution()
COMPANIONS = {"LD_PRELOAD": " ".join(map(str, [fake_umad(), *REFERENCE.companions]))}


def in_turn(measure: Callable[[Library], float], rounds: int) -> tuple[float, float, str]:
    """The C library's median and ours, and the ratios of single rounds. Each goes first in every other round."""
    sides = [REFERENCE, OURS]
    pairs = [{side: measure(side) for side in sides[:: 1 if round % 2 else -1]} for round in range(rounds)]
    low, middle, high = statistics.quantiles((pair[OURS] / pair[REFERENCE] for pair in pairs), n=4)
    theirs, ours = (statistics.median(pair[side] for pair in pairs) for side in sides)
    return theirs * 1e3, ours * 1e3, f"{middle:.2f}x its time (quartiles {low:.2f} to {high:.2f})"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def calls() -> None:
    print(run(two_library_program("calls.c"), REFERENCE.path, OURS.path).stdout, end="")
    for side in (REFERENCE, OURS):
        print(f"1000 queries on {side.name}: {query_costs(side, 1000)}")


def query() -> None:
    preload = {"LD_PRELOAD": " ".join(map(str, REFERENCE.companions))}
    print(run(blocking_query_program(), REFERENCE.path, OURS.path, env=preload).stdout, end="")


def size() -> None:
    with tempfile.NamedTemporaryFile() as stripped:
        run("strip", "-o", stripped.name, OURS.path)
        print(f"stripped library: {os.path.getsize(stripped.name) / 1000:.0f} KB (goal 900)")


def start() -> None:
    """Both with the reference's libibumad, and nothing else preloaded."""
    tool = str(REFERENCE.tools / "smpquery")
    for side in (REFERENCE, OURS):
        side.run(tool, "--version")

    def launch(side: Library) -> None:
        preload = {"LD_PRELOAD": " ".join(map(str, [side.path, *REFERENCE.companions]))}
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        os.waitpid(os.posix_spawn(tool, [tool, "--version"], preload, file_actions=quiet), 0)

    print("process start: C %.3f ms, ours %.3f ms: %s" % in_turn(lambda side: timed(lambda: launch(side)), 1000))


def sweep() -> None:
    print(run(two_library_program("sweep.c", fake_umad()), REFERENCE.path, OURS.path, env=COMPANIONS).stdout, end="")


def dead() -> None:
    print(run(two_library_program("dead_agent.c", fake_umad()), REFERENCE.path, OURS.path, env=COMPANIONS).stdout, end="")


def queue() -> None:
    for channel, flags, goal in (("a socket pair", [], ["1.3"]), ("a pipe", ["-DPIPE"], [])):
        fakes = [shared_object(BENCHES / "echo_umad.c", *flags), fake_umad()]
        print(OURS.run(program(BENCHES / "queue_cpu.c", *fakes), channel, *goal, preload=fakes).stdout, end="")
    print(OURS.run_on_fake(BENCHES / "daemon_queue.c").stdout, end="")


def server() -> None:
    print(OURS.run_on_fake(BENCHES / "daemon_server.c").stdout, end="")


def tables() -> None:
    print(OURS.run_on_fake(BENCHES / "tables.c", "fake").stdout, end="")


def guest() -> None:
    with booted(debian_12()) as running:
        add_soft_roce(running)
        print(running.run(OURS, program(BENCHES / "tables.c"), "guest").stdout, end="")


def adapter() -> None:
    """Stock ibqueryerrors, with its own timeout and tries, through the newest kernel."""
    performance = 0x04
    with booted(newest()) as running, subnet(running, leaves=4, hosts_per_leaf=3) as fabric:
        lids = fabric.lids()
        faults: dict[str, Callable[[], list[contextlib.AbstractContextManager[None]]]] = {
            "a healthy fabric": list,
            "a delay of 20 ms": lambda: [fabric.faults("vib0", delay_ms=20)],
            "2 replies lost": lambda: [fabric.losing("vib0", performance, 5, 20)],
            "a dead node": lambda: [fabric.dead_node("Host9")],
            "4 dead agents": lambda: [fabric.dead_agent(lids[f"Host{number}"], performance) for number in range(7, 11)],
        }

        def took(side: Library, case: str) -> float:
            with contextlib.ExitStack() as stack:
                for fault in faults[case]():
                    stack.enter_context(fault)
                return timed(lambda: running.run(side, REFERENCE.tools / "ibqueryerrors", "-C", "vib0", check=False))

        for case in faults:
            figures = in_turn(functools.partial(took, case=case), 5)
            print(f"ibqueryerrors with {case}: C %.0f ms, ours %.0f ms: %s (goal 1.15)" % figures, flush=True)


def ibsim() -> None:
    sweeper = program(BENCHES / "fabric_sweep.c", "-libnetdisc")
    with simulated_fabric(32, 32) as stock:
        fabric = stock.with_whole_mads()

        def swept(side: Library) -> float:
            ports, seconds = fabric.run(side, sweeper, "queue" if side is OURS else "loop").stdout.split()
            assert ports == "2176"
            return float(seconds)

        print("2176 ports of 1024 hosts: C loop %.1f ms, queue %.1f ms: %s" % in_turn(swept, 15))
        for tool in ("ibqueryerrors", "dump_fts"):
            figures = in_turn(lambda side: timed(lambda: fabric.run(side, REFERENCE.tools / tool)), 15)
            print(f"{tool} on 1024 hosts: C %.0f ms, ours %.0f ms: %s" % figures)


def main() -> None:
    parts = {part.__name__: part for part in (calls, query, size, start, dead, sweep, queue, server, tables, guest, adapter, ibsim)}
    parts |= {"discovery": discovery.main, "exporter": exporter.main}
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    print(f"{OURS.path}\nagainst {REFERENCE.path}\non {os.cpu_count()} cores of {''.join(processor)}; no real adapter is used")
    if not rdma_core_65():
        print("That is the distribution's release: rdma-core 65.0 needs micromamba on PATH.")
    for name in sys.argv[1:] or parts:
        print(f"\n== {name}", flush=True)
        parts[name]()


main()
