"""Debian's kernel under QEMU, with two Soft-RoCE devices that reach each other: a real MAD layer."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .debian import kernel_package, unpacked
from .libraries import OURS, PROGRAMS, run, shared_object

MODULES = "crc32_generic udp_tunnel ip6_udp_tunnel ib_core ib_uverbs ib_umad rdma_rxe veth sch_netem".split()
NETWORK_TOOLS = {name: shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin") for name in ("ip", "rdma", "tc")}

INIT = """#!/busybox sh
/busybox mkdir -p /applets /proc /sys /tmp
/busybox --install -s /applets
export PATH=/applets
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev
for module in {modules}; do insmod /$module.ko; done
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
{ip} link add v0 address 02:00:00:00:00:01 type veth peer name v1 address 02:00:00:00:00:02
for link in lo v0 v1; do {ip} link set $link up; done
{ip} -6 neigh replace fe80::ff:fe00:2 lladdr 02:00:00:00:00:02 dev v0 nud permanent
{ip} -6 neigh replace fe80::ff:fe00:1 lladdr 02:00:00:00:00:01 dev v1 nud permanent
{rdma} link add rxe0 type rxe netdev v0; {rdma} link add rxe1 type rxe netdev v1
sleep 1

# lossy COMMAND...
lossy() {{
    for link in v0 v1; do {tc} qdisc add dev $link root netem loss 2% duplicate 5% delay 1ms reorder 25% || return; done
    LOSSY=1 "$@"; result=$?
    for link in v0 v1; do {tc} qdisc del dev $link root; done
    return $result
}}
# on_library COMMAND..., after which further objects to preload are in $ALSO
on_library() {{ timeout 240 env WITNESS=/tmp/witness LD_PRELOAD="$ALSO {library} {witness}" "$@"; }}
# beside SERVER... -- COMMAND...
beside() {{
    server=; while [ "$1" != -- ]; do server="$server $1"; shift; done; shift
    env WITNESS=/tmp/witness LD_PRELOAD="$ALSO {library} {witness}" $server > /dev/null & pid=$!
    until ls -l /proc/$pid/fd | grep -q umad; do usleep 50000; done; usleep 500000
    on_library "$@"; result=$?
    kill $pid; wait $pid
    return $result
}}
{cases}
poweroff -f
"""
CASE = 'rm -f /tmp/witness; echo "<<{number}"; ( {command} ) 2>&1; echo ">>$?" $(sort -u /tmp/witness)\n'


@dataclass(frozen=True)
class Outcome:
    code: int
    output: str


def unpacked_kernel() -> Path:
    return unpacked("guest", lambda: [kernel_package(), "busybox-static"])


def pack(root: Path, init: str, programs: Iterable[Path]) -> Path:
    """Programs and their libraries keep their paths. The C libibmad is left out."""
    kernel, programs = unpacked_kernel(), list(programs)
    needed = re.findall(r"(/\S+) \(0x", run("ldd", *programs, env={"LD_LIBRARY_PATH": str(OURS.path.parent), "PATH": "/usr/bin"}).stdout)
    for file in {*programs, *map(Path, needed)}:
        (root / file.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file.relative_to("/"))
    for name in ["bin/busybox", *(f"{module}.ko" for module in MODULES)]:
        shutil.copy(next(kernel.rglob(name)), root)
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio --quiet -o -H newc > ../initrd", shell=True, cwd=root, check=True)
    return root.parent / "initrd"


def run_in_guest(commands: Mapping[str, str], programs: Iterable[Path]) -> dict[str, Outcome]:
    """Boots once, and runs each shell command. They start programs with the functions of INIT."""
    witness = shared_object(PROGRAMS / "witness.c")
    cases = "".join(CASE.format(number=number, command=command) for number, command in enumerate(commands.values()))
    init = INIT.format(modules=" ".join(MODULES), library=OURS.path, witness=witness, cases=cases, **NETWORK_TOOLS)
    with tempfile.TemporaryDirectory() as scratch:
        initrd = pack(Path(scratch, "root"), init, [OURS.path, witness, *(Path(str(tool)) for tool in NETWORK_TOOLS.values()), *programs])
        console = run(
            *"qemu-system-x86_64 -accel tcg -m 512 -nic none -nodefaults -display none -serial stdio -no-reboot".split(),
            "-kernel", next(unpacked_kernel().glob("boot/vmlinuz*")), "-initrd", initrd,
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests",
            stdin=subprocess.DEVNULL, timeout=1800,
        ).stdout
    found = re.findall(r"^<<\d+\n(.*?)>>(\d+) ?([^\n]*)", console, re.S | re.M)
    assert [served for _, _, served in found] == [str(OURS.path)] * len(commands), console[-5000:]
    return {name: Outcome(int(code), output) for name, (output, code, _) in zip(commands, found)}
