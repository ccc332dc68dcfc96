"""One C program runs on our library and on a reference, and prints all that it can observe."""

import re

import pytest

from beds import transcripts
from beds.libraries import OURS, dumpers, run
from differences import DELIBERATE


def compare(reference, source, *arguments):
    ours, theirs = (transcripts.parse(side.run_on_fake(source, *arguments).stdout) for side in (OURS, reference))
    assert transcripts.unexplained(transcripts.differences(ours, theirs), DELIBERATE)[:5] == []
    return ours


def test_fields_dumpers_and_addresses(reference):
    enum = re.search(r"enum MAD_FIELDS \{(.*?)IB_FIELD_LAST_", run("cpp", f"-I{reference.include}", "-include", "infiniband/mad.h", "/dev/null").stdout, re.S)
    fields = sum("=" not in name for name in enum[1].split(",")[:-1])
    names = dumpers(reference)
    assert fields > 650 and len(names) > 60
    cases = compare(reference, "pure.c", fields, *names)
    assert {name.split("/")[0] for name in cases} >= set(names)


def test_every_call_that_sends(reference):
    cases = compare(reference, "wire.c")
    assert {name.split("/")[1] for name in cases} >= {"good", "status", "bounce", "silence", "redirect", "refused"}


def test_opening_registering_and_settings(reference):
    assert compare(reference, "opening.c")["open/default"]["agents"] == ["0x1:0 0x3:2 0x4:3 0x21:4 0x81:1"]


@pytest.fixture(scope="module")
def all_fields():
    return transcripts.parse(OURS.run_on_fake("pure.c", 670).stdout)


@pytest.mark.parametrize(
    "label, offset",
    [("QP1Dropped", 20), ("HDRFECModeSupported", 14), ("HDRFECModeEnabled", 16), ("NDRFECModeSupported", 18), ("NDRFECModeEnabled", 20)],
)
def test_fields_that_the_reference_misplaces(all_fields, label, offset):
    *_, case = (case for name, case in all_fields.items() if re.fullmatch(rf"field/{label}/\d+/1", name))
    assert case["set_wide"] == [f"{offset}:ff {offset + 1}:ff"]
