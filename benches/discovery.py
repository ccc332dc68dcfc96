"""The ibmad crate's discovery on a fake fabric: against stock ibnetdiscover, and as the fabric grows."""

import re
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from beds.libraries import distribution, rdma_core_65, run
from beds.rust import rust_example
from fake_fabric import LARGE, SMALL, FatTree

SPEED_GOAL = 4
#: Growth counts as linear if a port of the largest fabric costs at most this many times one of the smallest.
GROWTH_GOAL = 1.5


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def stock_seconds(fabric: FatTree) -> float:
    reference = rdma_core_65() or distribution()
    assert reference.tools
    began = time.perf_counter()
    listing = fabric.run(reference, reference.tools / "ibnetdiscover", check=False).stdout
    seconds = time.perf_counter() - began
    assert len(re.findall(r"^\[\d+\]", listing, re.M)) == fabric.linked_ports - 2 * fabric.hung
    return seconds


def our_costs(fabric: FatTree) -> tuple[float, float]:
    """Returns the seconds and the peak megabytes of examples/links.rs, which include the fake's share."""
    program, environment = rust_example("links", release=True), fabric.environment()
    with tempfile.NamedTemporaryFile() as file:
        began = time.perf_counter()
        done = run("time", "--quiet", "--format=%M", "--output", file.name, program, env=environment, check=False)
        seconds, kilobytes = time.perf_counter() - began, int(Path(file.name).read_text())
    assert done.stdout.count("\n") == fabric.linked_ports // 2 - fabric.hung
    assert done.stderr.count("\n") == fabric.hung
    return seconds, kilobytes / 1000


def against_stock(fabric: FatTree, rounds: int) -> None:
    pairs = [(our_costs(fabric)[0], stock_seconds(fabric)) for _ in range(rounds)]
    ours, stock = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(
        f"{fabric.nodes} nodes, {fabric.hung} of them hung, replies after 1 ms: ibnetdiscover {stock:.2f} s,"
        f" ours {ours:.2f} s: {stock / ours:.1f}x as fast (goal {SPEED_GOAL}: {verdict(stock / ours >= SPEED_GOAL)})",
        flush=True,
    )


def growth() -> None:
    per_port = []
    for fabric in (replace(LARGE, hosts=LARGE.hosts // share) for share in (8, 4, 2, 1)):
        seconds, megabytes = sorted(our_costs(fabric) for _ in range(3))[1]
        per_port.append((seconds / fabric.linked_ports, megabytes / fabric.linked_ports))
        print(f"{fabric.nodes} nodes with {fabric.linked_ports} ports, no delay: {seconds:.2f} s, {megabytes:.0f} MB")
    for cost, smallest, largest in zip(("time", "memory"), per_port[0], per_port[-1], strict=True):
        ratio = largest / smallest
        print(f"{cost} for a port, largest to smallest: {ratio:.2f}x (goal {GROWTH_GOAL}: {verdict(ratio <= GROWTH_GOAL)})")


def main() -> None:
    against_stock(SMALL, rounds=5)
    against_stock(replace(SMALL, hung=8), rounds=1)
    growth()


if __name__ == "__main__":
    main()
