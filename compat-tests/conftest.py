"""The references that tests compare with, and a plain word on what was left out."""

from collections.abc import Iterator

import pytest
from _pytest.terminal import TerminalReporter

from beds.fabric import Fabric, simulated_fabric
from beds.libraries import Library, distribution, rdma_core_65


def references() -> list[Library]:
    return [library for library in (rdma_core_65(), distribution()) if library]


@pytest.fixture(scope="session", params=references(), ids=lambda library: library.name)
def reference(request: pytest.FixtureRequest) -> Library:
    return request.param


@pytest.fixture
def fabric() -> Iterator[Fabric]:
    with simulated_fabric() as running:
        yield running


def pytest_terminal_summary(terminalreporter: TerminalReporter) -> None:
    terminalreporter.write_line("Compared with: " + ", ".join(str(library.path) for library in references()))
    if not rdma_core_65():
        terminalreporter.write_line(
            "LEFT OUT, because micromamba is not on PATH: every comparison with rdma-core 65.0, and so"
            " with its tools, its port pairs and the fields that the distribution's release lacks.",
            yellow=True,
        )
    terminalreporter.write_line("No real InfiniBand adapter was used.")
