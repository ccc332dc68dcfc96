"""The files in which the real libibumad finds one adapter, for programs that stand in for the kernel beneath it."""

import functools

from .libraries import ROOT, WORK, Word

SOURCES = ROOT / "compat-tests/generated/runner"
ADAPTER = "infiniband/model0"
PORT = f"{ADAPTER}/ports/1"
FILES = {
    "infiniband_mad/abi_version": "5",
    "infiniband_mad/umad0/ibdev": "model0",
    "infiniband_mad/umad0/port": "1",
    f"{ADAPTER}/node_type": "1: CA",
    f"{ADAPTER}/node_guid": "0000:0000:0010:0000",
    f"{ADAPTER}/sys_image_guid": "0000:0000:0010:0000",
    f"{PORT}/lid": "0x1",
    f"{PORT}/lid_mask_count": "0",
    f"{PORT}/sm_lid": "0x2",
    f"{PORT}/sm_sl": "0",
    f"{PORT}/state": "4: ACTIVE",
    f"{PORT}/phys_state": "5: LinkUp",
    f"{PORT}/rate": "100 Gb/sec (4X EDR)",
    f"{PORT}/cap_mask": "0x2651e848",
    f"{PORT}/link_layer": "InfiniBand",
    f"{PORT}/gids/0": "fe80:0000:0000:0000:0000:0000:0010:0001",
    f"{PORT}/pkeys/0": "0xffff",
}


@functools.cache
def sysfs_arguments() -> list[Word]:
    """Writes the files, and returns the compiler's arguments for a program that includes sysfs.h."""
    root = WORK / "sysfs"
    for name, text in FILES.items():
        if not (root / name).exists():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n")
    return [f"-I{SOURCES}", f'-DSYSFS_ROOT="{root}"', SOURCES / "sysfs.c", "-rdynamic"]
