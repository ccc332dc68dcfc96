"""Virtual adapters in a guest, and the faults of their cables. compat-tests/adapter holds the module and the bridge."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from .guest import Guest, Process, wait_for
from .kernels import ADAPTER
from .libraries import OURS, compile_c, program


@functools.cache
def bridge_program() -> Path:
    return compile_c("bridge", f"-I{ADAPTER}/module", *sorted(ADAPTER.glob("bridge/*.c")))


@dataclass(frozen=True)
class Packet:
    """A packet as an adapter sent it. `lid` and `qp` are the destination's."""

    time_ms: int
    adapter: str
    lid: int
    qp: int
    pkey: int
    has_grh: bool
    sl: int
    mad: bytes

    @classmethod
    def parse(cls, line: str) -> "Packet":
        time_ms, adapter, lid, qp, pkey, has_grh, sl, mad = line.split()
        return cls(int(time_ms), adapter, int(lid), int(qp), int(pkey), has_grh == "1", int(sl), bytes.fromhex(mad))

    @property
    def mgmt_class(self) -> int:
        return self.mad[1]

    @property
    def method(self) -> int:
        return self.mad[3]

    @property
    def tid(self) -> int:
        return int.from_bytes(self.mad[8:16], "big")

    @property
    def attribute(self) -> int:
        return int.from_bytes(self.mad[16:18], "big")


@dataclass(frozen=True)
class Adapters:
    """The adapters of one bridge. Each has one port, number 1."""

    guest: Guest
    bridge: Process

    def port(self, adapter: str, file: str) -> str:
        """One of the port's files in sysfs."""
        return self.guest.shell(f"read -r line < /sys/class/infiniband/{adapter}/ports/1/{file}; echo $line").stdout.strip()

    def lid(self, adapter: str) -> int:
        return int(self.port(adapter, "lid"), 16)

    def guid(self, adapter: str) -> int:
        return int(self.port(adapter, "gids/0").replace(":", "")[16:], 16)

    def pair(self, client: str, server: str) -> dict[str, str]:
        """The environment for a program built on two_devices.h."""
        return {"DEVICES": f"{client} {server} {self.lid(server)}"}

    def wait_until_active(self, adapter: str) -> None:
        wait_for(lambda: "ACTIVE" in self.port(adapter, "state"), lambda: f"{adapter} is not active")

    def unplug(self, adapter: str) -> None:
        self.bridge.tell(f"unplug {adapter}", "done")

    def replug(self, adapter: str) -> None:
        """Registers an unplugged adapter again, as its driver does after a reset."""
        self.bridge.tell(f"replug {adapter}", "done")

    def assert_passes_unplugging(self, adapter: str, source: str, scenario: str, **settings: str) -> None:
        """Runs a scenario, and unplugs its adapter when the scenario asks for that."""
        with self.guest.background(OURS, program(source), scenario, env=settings) as running:
            running.wait_for("unplug it")
            self.unplug(adapter)
            running.wait_for("passed")

    @contextlib.contextmanager
    def ordered(self, change: str, undo: str) -> Iterator[None]:
        self.bridge.tell(change, "done")
        try:
            yield
        finally:
            self.bridge.tell(undo, "done")

    def faults(self, adapter: str, loss: int = 0, duplicates: int = 0, delay_ms: int = 0) -> contextlib.AbstractContextManager[None]:
        """Spoils the packets that the adapter receives. `loss` and `duplicates` are percentages."""
        return self.ordered(f"faults {adapter} {loss} {duplicates} {delay_ms}", f"faults {adapter} 0 0 0")

    def losing(self, adapter: str, mgmt_class: int, *numbers: int) -> contextlib.AbstractContextManager[None]:
        """Loses exactly these of the next packets of a class to the adapter, counted from 1."""
        return self.ordered(f"lose {adapter} {mgmt_class} {sum(1 << number - 1 for number in numbers)}", f"lose {adapter} 0 0")

    def dead_agent(self, lid: int, mgmt_class: int) -> contextlib.AbstractContextManager[None]:
        """Loses every packet of a class to a LID."""
        return self.ordered(f"silence {lid} {mgmt_class}", f"revive {lid} {mgmt_class}")

    def blocking(self, adapter: str, mgmt_class: int) -> contextlib.AbstractContextManager[None]:
        """Loses every packet of a class that the adapter sends. Class 0x01 is SMPs by LID, and 0x81 directed ones."""
        return self.ordered(f"block {adapter} {mgmt_class}", f"unblock {adapter} {mgmt_class}")

    def only_partition(self, adapter: str, pkey: int) -> contextlib.AbstractContextManager[None]:
        """Loses what the adapter sends with any other P_Key, except SMPs, which belong to no partition."""
        return self.ordered(f"partition {adapter} {pkey}", f"partition {adapter} 0")

    @contextlib.contextmanager
    def recording(self, adapter: str) -> Iterator[list[Packet]]:
        """Records what the adapter sends meanwhile, SMPs to itself included. The list is filled at the end."""
        file = self.guest.new_file()
        packets: list[Packet] = []
        with self.ordered(f"record {file}", "record"):
            yield packets
        packets += (packet for packet in map(Packet.parse, file.read_text().splitlines()) if packet.adapter == adapter)


@contextlib.contextmanager
def bridge(guest: Guest, fabric: str, hosts: Mapping[str, str], env: Mapping[str, str] | None = None) -> Iterator[Process]:
    """Plugs in an adapter of each name, on its host."""
    guest.load_adapter()
    with guest.background(None, bridge_program(), fabric, *(f"{name}={host}" for name, host in hosts.items()), env=env) as process:
        process.wait_for("done")
        yield process
