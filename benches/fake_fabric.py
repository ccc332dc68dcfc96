"""Fabrics of any size behind fabric_umad.c, for stock tools and Rust programs alike."""

import functools
import hashlib
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from beds.libraries import ROOT, WORK, Library, Result, Word, shared_object

#: The order is that of the enum in fabric_umad.c.
SPEEDS = ["SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"]
WIDTH_BITS = {1: 1, 4: 2, 2: 16}
HOSTS_PER_LEAF = LEAVES_PER_POD = 24

PORT = struct.Struct("=IBBBB")
NO_CABLE = PORT.pack(0, 0, WIDTH_BITS[4], 0, 0)


@dataclass
class Topology:
    """Nodes and cables. Node 0 is the local host. A node is called hostN or switchN, and has LID N + 1."""

    is_switch: list[bool] = field(default_factory=list)
    #: Each node's packed ports, beginning with port 0.
    ports: list[list[bytes]] = field(default_factory=list)
    hung: set[int] = field(default_factory=set)

    def add(self, count: int, is_switch: bool) -> range:
        self.is_switch += [is_switch] * count
        self.ports += [[NO_CABLE] for _ in range(count)]
        return range(len(self.ports) - count, len(self.ports))

    def connect(self, a: int, b: int, lanes: int = 4, speed: str = "HDR", best: tuple[str, str] | None = None) -> None:
        """Cables the next free port of each node. Both support 4X, and the speeds up to their `best`."""
        ends = [(a, b, len(self.ports[b])), (b, a, len(self.ports[a]))]
        for (node, peer, peer_port), limit in zip(ends, best or (speed, speed), strict=True):
            rate = WIDTH_BITS[lanes], SPEEDS.index(speed), SPEEDS.index(limit)
            self.ports[node].append(PORT.pack(peer, peer_port, *rate))

    def save(self) -> Path:
        parts, port0 = [struct.pack("=I", len(self.ports))], 0
        for node, ports in enumerate(self.ports):
            parts.append(struct.pack("=IBBBx", port0, len(ports) - 1, self.is_switch[node], node in self.hung))
            port0 += len(ports)
        content = b"".join(parts + [port for ports in self.ports for port in ports])
        file = WORK / "fabrics" / hashlib.sha256(content).hexdigest()[:16]
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.write_bytes(content)
        return file


@dataclass(frozen=True, kw_only=True)
class FakeFabric:
    """Runs programs on the topology that a subclass builds."""

    delay_us: int = 0
    #: "split" or "virtual", as fabric_umad.c explains.
    adapter: str = ""

    def build(self) -> Topology:
        raise NotImplementedError

    @functools.cached_property
    def topology(self) -> Topology:
        return self.build()

    @property
    def nodes(self) -> int:
        return len(self.topology.ports)

    @property
    def linked_ports(self) -> int:
        return sum(len(ports) - 1 for ports in self.topology.ports)

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        file = self.topology.save()
        return {"FAKE_FABRIC": str(file), "FAKE_DELAY_US": str(self.delay_us), "FAKE_ADAPTER": self.adapter}

    def environment(self) -> dict[str, str]:
        """Returns the whole environment for a program that needs no libibmad."""
        return {**os.environ, **self.settings, "LD_PRELOAD": str(preload())}

    def run(self, library: Library, *command: Word, **options: Any) -> Result:
        """Runs a C program on one libibmad, with proof that it was that one."""
        return library.run(*command, preload=[preload()], env=self.settings, **options)


@dataclass(frozen=True, kw_only=True)
class FatTree(FakeFabric):
    """A tree of 4X HDR links. It has two levels of switches up to 576 hosts, and three above that."""

    hosts: int = 576
    #: Of each switch below the top level.
    uplinks: int = 24
    #: This many hosts, spread evenly, have a link but answer nothing.
    hung: int = 0

    def build(self) -> Topology:
        tree = Topology()
        hosts = tree.add(self.hosts, is_switch=False)
        leaves = tree.add(-(-self.hosts // HOSTS_PER_LEAF), is_switch=True)
        tree.hung = {self.hosts - 1 - index * self.hosts // self.hung for index in range(self.hung)}
        for host in hosts:
            tree.connect(host, leaves[host // HOSTS_PER_LEAF])
        below_top = leaves
        if len(leaves) > LEAVES_PER_POD:
            below_top = tree.add(len(leaves), is_switch=True)
            for first in range(0, len(leaves), LEAVES_PER_POD):
                pod = slice(first, first + LEAVES_PER_POD)
                self.connect_levels(tree, leaves[pod], below_top[pod])
        self.connect_levels(tree, below_top, tree.add(max(1, len(leaves) // 2), is_switch=True))
        return tree

    def connect_levels(self, tree: Topology, lower: Sequence[int], upper: Sequence[int]) -> None:
        for index, switch in enumerate(lower):
            for uplink in range(self.uplinks):
                tree.connect(switch, upper[(index + uplink * len(upper) // self.uplinks) % len(upper)])


def preload() -> Path:
    return shared_object(ROOT / "benches/fabric_umad.c", "-pthread")


#: 576 hosts and 36 switches, whose replies take 1 ms.
SMALL = FatTree(delay_us=1000)
#: 5,088 nodes with 32,256 linked ports.
MEDIUM = FatTree(hosts=4608, uplinks=30)
#: 48,998 nodes, which is nearly one for each LID.
LARGE = FatTree(hosts=44376)
