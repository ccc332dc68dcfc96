"""An InfiniBand subnet in a guest: ibsim's fat tree, reached through the kernel's MAD layer, and unmodified OpenSM."""

import contextlib
import functools
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .adapter import Adapters, bridge
from .guest import Guest, Process
from .libraries import Word, distribution

#: The number of the host that has each adapter. OpenSM runs on the last one.
HOSTS = {"vib0": 2, "vib1": 3, "vib2": 1}


#: Every port is a full member of two partitions, with these keys at the indexes 0 and 1.
PKEYS = (0xFFFF, 0x8123)


def fat_tree(leaves: int, hosts_per_leaf: int, prefix: str) -> str:
    """Returns a topology in the format of ibsim, with one spine, the leaves, and hosts that are numbered from 1."""
    uplink = hosts_per_leaf + 1
    nodes = [[f'Switch {leaves} "{prefix}Spine"', *(f'[{leaf}] "{prefix}Leaf{leaf}"[{uplink}]' for leaf in range(1, leaves + 1))]]
    for leaf in range(1, leaves + 1):
        hosts = {port: f'"{prefix}Host{(leaf - 1) * hosts_per_leaf + port}"' for port in range(1, uplink)}
        links = [f"[{port}] {host}[1]" for port, host in hosts.items()]
        nodes.append([f'Switch {uplink} "{prefix}Leaf{leaf}"', *links, f'[{uplink}] "{prefix}Spine"[{leaf}]'])
        nodes += ([f"Hca 1 {host}", f'[1] "{prefix}Leaf{leaf}"[{port}]'] for port, host in hosts.items())
    return "\n\n".join(map("\n".join, nodes)) + "\n"


@contextlib.contextmanager
def opensm(adapters: Adapters, adapter: str, *options: Word) -> Iterator[Process]:
    """Runs OpenSM, which sweeps only when a trap asks for it, and waits long enough for an overloaded machine."""
    folder = f"/run/opensm-{adapters.guest.new_file().name}"
    partitions = "".join(f"Partition{index}={pkey & 0x7FFF:#x} : ALL=full;\n" for index, pkey in enumerate(PKEYS))
    adapters.guest.shell(f"mkdir {folder}; echo '{partitions}' > {folder}/partitions")
    options = ("-s", 0, "-t", 5000, "-d2", "-f", "stdout", "-P", f"{folder}/partitions", *options)
    command: list[Word] = ["opensm", "-g", hex(adapters.guid(adapter)), *options]
    with adapters.guest.background(None, *command, env={"OSM_CACHE_DIR": folder, "OSM_TMP_DIR": folder}) as process:
        yield process


@dataclass(frozen=True)
class Subnet(Adapters):
    ibsim: Process
    manager: Process
    first_adapter: str

    def console(self, command: str) -> None:
        """Gives ibsim a command."""
        self.ibsim.tell(command, "sim>")

    @contextlib.contextmanager
    def dead_node(self, host: str) -> Iterator[None]:
        """Makes a host drop every packet, while its link stays up."""
        self.console(f'Error "{host}"[1] 100')
        try:
            yield
        finally:
            self.console(f'Error "{host}"[1] 0')

    @functools.cached_property
    def listing(self) -> str:
        return self.guest.run(distribution(), "ibnetdiscover", "-C", self.first_adapter, "-t", 30000).stdout

    def lids(self) -> dict[str, int]:
        """Returns the LID of each node by its name, as the C library finds them."""
        return {name: int(lid) for name, lid in re.findall(r'# "(\w+)" lid (\d+)', self.listing)}


@contextlib.contextmanager
def subnet(
    guest: Guest, leaves: int = 2, hosts_per_leaf: int = 3, hosts: Mapping[str, int] = HOSTS, prefix: str = "",
    manager_options: Iterable[Word] = (),
) -> Iterator[Subnet]:
    """A guest can hold several, with different names for their adapters, and a different `prefix` for their nodes' names."""
    topology = guest.new_file()
    # OpenSM chooses its port by GUID, so no two subnets may share one.
    first_guid = 0x100000 + (zlib.crc32(prefix.encode()) << 24)
    topology.write_text(f"caguid={first_guid:#x}\n{fat_tree(leaves, hosts_per_leaf, prefix)}")
    socket = {"IBSIM_SOCKNAME": f"sim{topology.name}"}
    with contextlib.ExitStack() as stack:
        # ibsim links libibmad too. It stays on the system's, or a fault of ours could cancel out.
        ibsim = stack.enter_context(guest.background(None, "stdbuf", "-oL", "ibsim", "-s", topology, env=socket))
        ibsim.wait_for("sim>")
        places = {name: f"{prefix}Host{number}" for name, number in hosts.items()}
        adapters = Adapters(guest, stack.enter_context(bridge(guest, "infiniband", places, socket)))
        manager = stack.enter_context(opensm(adapters, list(hosts)[-1], *manager_options))
        manager.wait_for("SUBNET UP")
        for name in hosts:
            adapters.wait_until_active(name)
        yield Subnet(guest, adapters.bridge, ibsim, manager, next(iter(hosts)))


def spare_adapters(guest: Guest) -> contextlib.AbstractContextManager[Subnet]:
    """A small subnet for a test to break, with a virtual function. Its adapters sort last, so that none becomes the default."""
    return subnet(guest, 1, 4, {"xib0": 2, "xib1": 3, "xvf0": 4, "xib2": 1}, "Spare")
