"""Every way in which this library may differ from the C one. docs/compatibility.md explains them.

Each rule accepts a difference only if our side has the value that is promised instead.
"""

import errno
import re

from beds.elf import is_big_endian
from beds.libraries import OURS
from beds.transcripts import Difference

MOVED_FIELDS = "QP1Dropped|[HN]DRFECMode(Supported|Enabled)"
ENVELOPE = 64


def differing_bytes(d: Difference) -> set[int]:
    assert [len(packet) for packet in d.ours] == [len(packet) for packet in d.theirs], d
    return {at // 2 for ours, theirs in zip(d.ours, d.theirs) for at in range(len(ours)) if ours[at] != theirs[at]}


def wrong_bits(d: Difference) -> bool:
    if d.matches("mad_dump_(perfcounters|portinfo_ext)/", "text"):
        value = f"(({MOVED_FIELDS}):[.]+)[0-9a-fx]*"
        return re.sub(value, r"\1", d.ours[0]) == re.sub(value, r"\1", d.theirs[0])
    return d.matches(f"field/({MOVED_FIELDS})/", ".*")


def wide_values(d: Difference) -> bool:
    """We set no bit that the reference leaves alone."""
    if not d.matches("field/", "set_wide"):
        return False
    ours, theirs = (dict(change.split(":") for change in side[0].split()) for side in (d.ours, d.theirs))
    return all(not int(value, 16) & ~int(theirs.get(at, "0"), 16) for at, value in ours.items())


def errors(d: Difference) -> bool:
    """Every failure sets errno, rstatus and the error of an ib_rpc_v1_t."""
    if d.key == "errno" and "result" in d.our_case:
        was_unset = d.theirs in (["0"], [str(errno.EDOM)])
        return was_unset and d.our_case["result"] in (["0"], ["-1"]) and int(d.ours[0]) not in (0, errno.EDOM)
    if d.matches("mad_?rpc_rmpp/", "rpc.rstatus"):
        return d.theirs == ["0"] and d.our_case["errno"] == [str(errno.EIO)]
    if d.matches("mad_?rpc(_rmpp)?/silence/", "rpc.error"):
        return d.ours == [str(errno.ETIMEDOUT)]
    if d.matches("init/", "ibpanic:"):
        return d.theirs[0].endswith(": Success") and d.ours[0].startswith(d.theirs[0].removesuffix("Success"))
    return False


def arguments(d: Difference) -> bool:
    """The reference closes a half that it could not open, and opens a port before it counts the classes."""
    if d.matches("pair/(gsi only|no device|no permission)/0", "call"):
        return d.ours + ["close"] == d.theirs
    if d.matches("pair/(no device|no permission)/0", "errno"):
        return d.theirs == [str(errno.EINVAL)] and d.ours == d.our_case["errno"] != ["0"]
    return d.matches("init/too many", "call") and not d.ours


def redirects(d: Difference) -> bool:
    """One that is not followed leaves the caller's LID."""
    if not any("GID-based redirection" in line for line in d.our_case["ibwarn:"]):
        return False
    if d.key in ("to", "sm"):
        return [re.sub(r"^lid \d+", "lid 0", line) for line in d.ours] == d.theirs
    return d.key == "ibwarn:" and all(a.split("dport")[0] == b.split("dport")[0] for a, b in zip(d.ours, d.theirs, strict=True))


def leaked_stack(d: Difference) -> bool:
    """The reference's look-ups send whatever its stack held as their data."""
    if not d.matches("ib_resolve_", "mad"):
        return False
    return all(at >= 64 for at in differing_bytes(d)) and all(
        byte == theirs or byte == "0" for packets in zip(d.ours, d.theirs) for byte, theirs in zip(*packets)
    )


def lost_service_level(d: Difference) -> bool:
    """On a big-endian processor, the reference's look-ups store 0 for it."""
    if not d.matches("ib_resolve_", "to|sm|addr") or not is_big_endian(OURS.path):
        return False
    without = [re.sub(r"^(\w{20})\w\w", r"\g<1>00", line) if d.key == "addr" else re.sub(r" sl \d+", " sl 0", line) for line in d.ours]
    return all(theirs in choices for theirs, *choices in zip(d.theirs, d.ours, without, strict=True))


def responding(d: Difference) -> bool:
    if not d.matches("mad_respond", "timeout|mad|data"):
        return False
    if d.key == "timeout":
        return d.ours == ["0"]
    _, management_class, _, method = d.our_case["asked"][0].split()
    allowed = {
        *([3] if method == "5" else []),
        *(range(24, 32) if management_class in ("0xa", "0x21") else []),
        *([4, 6, 7, *range(32, 36), *range(128, 256)] if management_class == "0x81" else []),
    }
    if d.key == "data":
        allowed = {*range(8, 12), *(ENVELOPE + at for at in allowed)}
    return differing_bytes(d) <= allowed


def causes(d: Difference) -> bool:
    """A port that cannot be opened gets one more line."""
    return d.matches("(open|pair|init)/", "ibwarn:") and d.ours[:-1] == d.theirs and d.ours[-1].startswith("libibmad: ")


DELIBERATE = [causes, wrong_bits, wide_values, errors, arguments, redirects, leaked_stack, lost_service_level, responding]


def tool_output(text: str) -> str:
    """Drops the line of `causes`, and masks what changes from run to run on one library."""
    text = re.sub(r"(?<=\)\n)ibwarn: libibmad: no such device or port: choose a port of ibsim0\n", "", text)
    text = re.sub(r"(Topology file: generated on|activity count|time) [^\n,]*", r"\1", text)
    return re.sub(r"(Port(Xmit|Rcv)(Data|Pkts)(:\.+| == ))\d+( \([^)]*\))?", r"\1", text)
