"""Two Soft-RoCE devices in a guest, rxe0 and rxe1, that reach each other: a driver that nobody here wrote."""

import contextlib
from collections.abc import Iterator

from .guest import Guest

# Nothing depends on the checksum's module, which Soft-RoCE asks for by name.
MODULES = ["crc32_generic", "ib_umad", "rdma_rxe", "veth", "sch_netem"]
SET_UP = """set -e
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
ip link add v0 address 02:00:00:00:00:01 type veth peer name v1 address 02:00:00:00:00:02
for link in lo v0 v1; do ip link set $link up; done
ip -6 neigh replace fe80::ff:fe00:2 lladdr 02:00:00:00:00:02 dev v0 nud permanent
ip -6 neigh replace fe80::ff:fe00:1 lladdr 02:00:00:00:00:01 dev v1 nud permanent
rdma link add rxe0 type rxe netdev v0
rdma link add rxe1 type rxe netdev v1
for device in rxe0 rxe1; do
    until grep -q ^fe80 /sys/class/infiniband/$device/ports/1/gids/0 && grep -q ACTIVE /sys/class/infiniband/$device/ports/1/state
    do sleep 0.1; done
done
"""


def add_soft_roce(guest: Guest) -> None:
    guest.load(*MODULES)
    guest.shell(SET_UP)


@contextlib.contextmanager
def lossy(guest: Guest) -> Iterator[None]:
    guest.shell("for link in v0 v1; do tc qdisc add dev $link root netem loss 2% duplicate 5% delay 1ms reorder 25% || exit; done")
    try:
        yield
    finally:
        guest.shell("for link in v0 v1; do tc qdisc del dev $link root; done")
