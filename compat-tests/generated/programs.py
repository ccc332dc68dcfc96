"""Programs as text, and the drawing of one from a seed.

A program is one step per line: a verb, and options of the form name=value. Times are in milliseconds.

    open       opens the port. `notices` is how late the kernel's timeout notices are, or "eighth", "missing" or "ibsim".
    set        sets the port's `tries` or `timeout`.
    call       makes a blocking call of mad.h. runner/calls.c has the functions, and runner/fabric.c the `fates`.
    send       sends a request without waiting.
    receive    reads messages, and answers requests. runner/receiving.c has the options.
    peer       has a peer send a request to the program `after` some time.
    sleep, reopen, fork, exit

A call or receive may get a signal: `signal` ms after it began, or some `instructions` after its `point`-th signal
point. Those points are its start, each reading of the clock, and both sides of each system call. The `handler`
returns, unless it is to "jump", "query" the same port, "stall" for 3 s or "kill" a child.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field

DEFAULT_TIMEOUT = 1000


@dataclass(frozen=True)
class Step:
    verb: str
    options: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join([self.verb, *(f"{name}={value}" for name, value in self.options.items())])


Program = list[Step]


def text_of(program: Program) -> str:
    return "".join(f"{step}\n" for step in program)


def parse(text: str) -> Program:
    """Steps may also be separated by semicolons."""
    lines = filter(None, map(str.split, text.replace(";", "\n").splitlines()))
    return [Step(verb, dict(option.split("=") for option in options)) for verb, *options in lines]


#: These have a deprecated twin, which uses the global port.
WITH_TWINS = [
    "smp_query", "smp_set", "sa_call", "ib_vendor_call", "ib_vendor_call", "mad_rpc", "mad_rpc_rmpp", "ib_path_query",
    "ib_resolve_smlid", "ib_resolve_self", "ib_resolve_portid_str",
]
FUNCTIONS = WITH_TWINS + [
    "smp_query_status", "smp_set_status", "pma_query", "pma_query", "performance_reset", "cc_query_status",
    "cc_config_status", "bm_call", "ib_node_query", "ib_resolve_guid", "ib_resolve_gid",
]
WITHOUT_TIMEOUT = {"ib_path_query", "ib_node_query", "ib_resolve_self", "ib_resolve_portid_str"}
CLASSES = ["0x01", "0x03", "0x03", "0x04", "0x0a", "0x32", "0x33"]


class Generator:
    """Each program uses a random part of the features, since some faults show only where others are absent."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.is_global = self.chance(0.1)
        self.usual_timeout = self.pick(10, 20, 50, 100, 100, 1000, 3000)
        self.port_timeout = DEFAULT_TIMEOUT
        self.sickness = self.pick(0.2, 0.5, 0.8)
        self.signals = self.pick(0, 0, 0.2, 0.6)
        self.kept_tids = self.pick(0, 0, 0.7)
        self.functions = self.random.sample(WITH_TWINS if self.is_global else FUNCTIONS, self.pick(1, 2, 8))
        self.classes = self.random.sample(CLASSES, self.pick(1, 2, 7))
        others = [self.client, self.send, self.receive, self.server, self.peer, self.sleep, self.children]
        others += [self.settings, self.reopen, self.same_call]
        self.kinds = [self.call] * self.pick(1, 3) + [kind for kind in others if self.chance(0.5)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def step(self, verb: str, **options: object) -> Step:
        """Leaves out the options that are None."""
        return Step(verb, {name.rstrip("_"): str(value) for name, value in options.items() if value is not None})

    def delay(self, timeout: int) -> str:
        """Most are near the timeout. The odd fraction keeps two events from falling on one instant."""
        share = self.pick(0.02, 0.3, 0.6, 0.95, 1, 1, 1, 1.04, 1.08, 1.12, 1.3, 2.5)
        return f"{max(0.03, timeout * share + self.pick(-1.3, -0.3, 0.3, 1.3, 3.3)) + self.random.random() / 25:.3f}"

    def fate(self, timeout: int) -> str:
        if not self.chance(self.sickness):
            return "ok"
        name = self.pick(*["lost"] * 6, *["ok"] * 4, "bounce", "bounce", "twice", "long", "long", "busy", "error",
                         "redirect")
        return f"{name}:{self.delay(timeout)}" if name == "ok" or (name != "lost" and self.chance(0.5)) else name

    def fates(self, timeout: int) -> str:
        exchanges = range(self.pick(1, 1, 2, 3))
        return "/".join(",".join(self.fate(timeout) for _ in range(self.pick(1, 2, 3))) for _ in exchanges)

    def timeout(self) -> int | None:
        return self.pick(*[self.usual_timeout] * 4, None, self.pick(10, 37, 200))

    def signal(self, timeout: int, in_child: bool, at_points: bool) -> dict[str, object]:
        if not self.chance(0.5 if in_child else self.signals):
            return {}
        handler = "kill" if in_child and self.chance(0.7) else self.pick(None, "jump", "jump", "query", "stall")
        if at_points and self.chance(0.5):
            point = self.random.randint(1, self.pick(2, 12, 20, 60))
            instructions = self.pick(None, self.random.randint(1, self.pick(40, 150, 400)))
            return {"point": point, "instructions": instructions, "handler": handler}
        return {"signal": self.delay(self.pick(timeout, timeout // 4)), "handler": handler}

    def request(self, mgmt_class: str) -> dict[str, object]:
        methods = [None, None, "set", *(["table", "table", "delete"] if mgmt_class == "0x03" else [])]
        return {"method": self.pick(*methods), "tid": "kept" if self.chance(self.kept_tids) else None}

    def call(self, in_child: bool = False) -> Program:
        function = self.pick(*self.functions)
        options: dict[str, object] = {"lid": self.pick(None, None, 6, 0 if function.startswith("smp") else 6)}
        if function.startswith("mad_rpc"):
            mgmt_class = self.pick(*self.classes)
            options |= {"class": mgmt_class, **self.request(mgmt_class)}
        elif function == "sa_call":
            options |= self.request("0x03")
        elif function in ("ib_vendor_call", "bm_call"):
            options["class"] = self.pick("0x0a", "0x32", "0x32", "0x33") if function == "ib_vendor_call" else None
            options["attribute"] = self.pick(None, "0x10") if options["class"] == "0x33" else None
            options["method"] = self.pick(None, None, None, "set", "set", "trap", "send")
        timeout = None if function in WITHOUT_TIMEOUT else self.timeout()
        in_force = timeout or self.port_timeout
        options |= {"timeout": timeout, "fates": self.fates(in_force), **self.signal(in_force, in_child, True)}
        if timeout and "signal" in options and not function.startswith("ib_resolve") and self.chance(0.2):
            options["timeout"] = -1
        return [self.step("call", function=function, **options)]

    def same_call(self) -> Program:
        """Asks one peer again and again, as a monitor does."""
        [call] = self.call()
        fates = [self.pick("lost", "lost", self.fates(self.usual_timeout)) for _ in range(self.pick(2, 3, 4))]
        return [Step("call", {**call.options, "fates": each}) for each in fates]

    def send(self) -> Program:
        mgmt_class, timeout = self.pick(*self.classes), self.timeout()
        options = {"timeout": timeout, "fates": self.fate(timeout or self.port_timeout), **self.request(mgmt_class)}
        return [self.step("send", by=self.pick(None, None, "umad"), class_=mgmt_class, **options)]

    def receive(self, until: str | None = None) -> Program:
        until = until or self.pick(None, None, "quiet", "reply")
        timeout = self.pick(5, self.usual_timeout, 2 * self.usual_timeout, 5000 if until == "quiet" else -1)
        options = {"by": self.pick(None, None, None, "umad"), "poll": self.pick(None, "yes")}
        options |= {"long": self.pick(None, "read", "read"), **self.signal(self.usual_timeout, False, False)}
        return [self.step("receive", until=until, timeout=timeout, **options)]

    def client(self) -> Program:
        return self.send() + self.receive(self.pick(None, "reply"))

    def peer(self) -> Program:
        after = self.pick(None, self.delay(self.usual_timeout))
        return [self.step("peer", after=after, size=self.pick(None, None, None, "long"))]

    def server(self) -> Program:
        return self.peer() + self.receive(self.pick("request", "quiet"))

    def sleep(self) -> Program:
        return [self.step("sleep", for_=self.pick(5, self.delay(self.usual_timeout), 5000, 59000, 61000))]

    def settings(self) -> Program:
        if self.chance(0.5):
            return [self.step("set", tries=self.pick(1, 2, 3, 3, 5))]
        self.port_timeout = self.usual_timeout
        return [self.step("set", timeout=self.port_timeout)]

    def reopen(self) -> Program:
        self.port_timeout = self.port_timeout if self.is_global else DEFAULT_TIMEOUT
        return [Step("reopen")]

    def children(self) -> Program:
        program = []
        for _ in range(self.pick(1, 2, 3)):
            work = [self.call(in_child=True) if self.chance(0.8) else self.client() for _ in range(self.pick(1, 1, 2))]
            program += [Step("fork"), *(step for steps in work for step in steps), Step("exit")]
        return program

    def program(self) -> Program:
        notices = self.pick(None, None, None, -0.9, 0.02, 0.5, 4, 15, "eighth", "eighth", "missing", "ibsim", "ibsim")
        program = [self.step("open", port="global" if self.is_global else None, notices=notices)]
        program += [self.step("set", tries=3)] if self.chance(0.1) else []
        length = self.random.randint(3, 16)
        while len(program) < length:
            program += self.pick(*self.kinds)()
        return [*program, Step("reopen")]


def generate(seed: int) -> Program:
    return Generator(seed).program()
