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
        "The C library's call was ended by a signal, or by a fault of its own such as a long message or a reused TID."
        " Ours went on, and repeated only requests that bounced, as the C library would have."
    )
    C_WAITED_LONGER = (
        "The C library starts its timeout afresh at each unrelated packet, and its call succeeded only in that extra"
        " time. Ours ends by its deadline."
    )
    LONG_REQUEST = "mad_receive_via skips a long request, so that no peer can end a server's loop."
    KEPT_MESSAGE = (
        "A receive returned an earlier message that the C library had lost or had already returned."
        " The one that the C library returned here comes next."
    )
    READ_DURING_CALL = (
        "A message arrived during a blocking call that the C library had already ended. It is kept for"
        " mad_receive_via, so poll and umad_recv do not see it."
    )
    NO_NOTICE_OF_RESPONSE = "The C library's receive was ended by the timeout notice of its own response. We leave none."


Verdict = Finding | Allowed
