"""What the rules can say about a step: a finding, or one of the few exceptions that docs/compatibility.md lists."""

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    rule: str
    step: int
    text: str


class Allowed(enum.Enum):
    """Each is a difference that a rule forbids, and that remains for the reason given."""

    CALL_WENT_ON = (
        "A signal or one of the C library's faults ended its call. Ours went on as the C library would have: it"
        " repeated a write or ping that bounced, or kept waiting under a negative timeout."
    )
    C_WAITED_LONGER = (
        "The C library's call succeeded only because a wait ran past its timeout: an unrelated packet had started it"
        " afresh, or the notice came within the kernel's timer slack. Ours keeps to 1.15 timeouts."
    )
    LONGER_LOOK_UP = (
        "ib_resolve_* honours a timeout above the port's, which the C library ignores. The C library's call succeeded"
        " by a repeat, at a time when ours was still waiting for its first reply."
    )
    LONG_REQUEST = "mad_receive_via skips a long request, so that no peer can end a server's loop."
    LONG_REPLY_NOT_READ = (
        "The program made a blocking call, or received again after ENOSPC, before it read a long reply. On the C"
        " library that reply blocks the port. Ours discards it to keep the port working."
    )
    KEPT_MESSAGE = (
        "A receive ended with a message that the C library had lost, or that it returned at another time. The one that"
        " the C library returned here is not lost."
    )
    READ_DURING_CALL = (
        "A blocking call of ours read a message that the C library's did not, since that had ended sooner. The message"
        " is kept for mad_receive_via in the same process, so poll, umad_recv and other processes do not see it."
    )
    LEFTOVER_FIRST = (
        "A receive returned a blocking call's late notice or reply before the message that the program awaits. Both"
        " libraries leave those, but at different times. The program used umad_send or umad_recv, or the call was"
        " another process's, or the awaited message was more than 20 ms away."
    )
    NO_LEFTOVER = (
        "Only a leftover ended the C library's receive that had no timeout: a notice of its own response, or a notice"
        " or reply of a blocking call that ours had already read. The descriptor was not readable on ours."
    )


Verdict = Finding | Allowed
