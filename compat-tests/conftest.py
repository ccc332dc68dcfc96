"""The references that tests compare with, and a plain word on what was left out."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import pytest
from _pytest.terminal import TerminalReporter

from beds.fabric import Fabric, simulated_fabric
from beds.guest import booted
from beds.kernels import KERNELS, Kernel
from beds.libraries import LAUNCHER, Library, distribution, rdma_core_65
from beds.subnet import Subnet, subnet


def references() -> list[Library]:
    return [library for library in (rdma_core_65(), distribution()) if library]


@pytest.fixture(scope="session", params=references(), ids=lambda library: library.name)
def reference(request: pytest.FixtureRequest) -> Library:
    return request.param


@pytest.fixture
def fabric() -> Iterator[Fabric]:
    with simulated_fabric() as running:
        yield running


@pytest.fixture(scope="session")
def subnet_on() -> Iterator[Callable[[Kernel], Subnet]]:
    """Boots each kernel at its first use. With the kernel as a parameter here, pytest could boot it again for each reference."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda kernel: stack.enter_context(subnet(stack.enter_context(booted(kernel)), leaves=4, hosts_per_leaf=3)))


@pytest.fixture(params=KERNELS)
def virtual_subnet(request: pytest.FixtureRequest, subnet_on: Callable[[Kernel], Subnet]) -> Subnet:
    """12 hosts and 5 switches, shared by all tests: each must leave it as it was."""
    return subnet_on(request.param())


def pytest_terminal_summary(terminalreporter: TerminalReporter) -> None:
    terminalreporter.write_line("Compared with: " + ", ".join(str(library.path) for library in references()))
    if not rdma_core_65() and not LAUNCHER:
        terminalreporter.write_line(
            "LEFT OUT, because micromamba is not on PATH: every comparison with rdma-core 65.0, and so"
            " with its tools, its port pairs and the fields that the distribution's release lacks.",
            yellow=True,
        )
    terminalreporter.write_line("No real InfiniBand adapter was used.")
