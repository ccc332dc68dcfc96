"""What the fake models of a kernel holds on the fake and on the virtual adapter alike. test_omni_path.py has that link's part."""

import pytest

from beds.libraries import OURS, scenarios
from beds.subnet import spare_adapters

VIRTUAL_FUNCTION = "a_virtual_function_sends_nothing_without_a_grh"
REMOVAL = "a_removed_device_is_always_ready_and_gives_eio"
ON_ANY_PORT = [name for name in scenarios("kernel_facts.c") if name not in (VIRTUAL_FUNCTION, REMOVAL)]
ON_OMNI_PATH = [
    "the_ports_own_node_info_tells_its_link", "the_link_decides_how_long_a_mad_is",
    "a_mad_that_is_too_long_for_the_buffer_stays_queued", "the_kernel_refuses_an_unclaimed_get",
]


@pytest.mark.parametrize("kernel", [{}, {"HAS_QUOTA": "1"}], ids=["linux_6_1", "linux_7_3"])
@pytest.mark.parametrize("link, scenario", [
    *(("infiniband", name) for name in [*ON_ANY_PORT, REMOVAL]), *(("omni-path", name) for name in ON_OMNI_PATH), ("virtual-function", VIRTUAL_FUNCTION),
])
def test_on_the_fake(link, scenario, kernel):
    assert OURS.run_on_fake("kernel_facts.c", scenario, env={"DEVICES": "rxe0 rxe1 2", "LINK": link, **kernel}).stdout == "passed\n"


@pytest.mark.parametrize("scenario", ON_ANY_PORT)
def test_on_the_virtual_adapter(virtual_subnet, scenario):
    quota = {} if virtual_subnet.guest.kernel.release.startswith("6.1.") else {"HAS_QUOTA": "1"}
    virtual_subnet.guest.assert_passes("kernel_facts.c", scenario, **virtual_subnet.pair("vib0", "vib1"), **quota)


def test_on_a_virtual_function_and_an_adapter_that_is_removed(virtual_subnet):
    with spare_adapters(virtual_subnet.guest) as spare:
        spare.guest.assert_passes("kernel_facts.c", VIRTUAL_FUNCTION, **spare.pair("xvf0", "xib1"))
        spare.assert_passes_unplugging("xib0", "kernel_facts.c", REMOVAL, **spare.pair("xib0", "xib1"))
