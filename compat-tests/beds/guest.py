"""A real kernel under QEMU's software emulation, which runs commands for the tests.

The guest sees this machine's files under their own paths. What it writes stays in its memory, except in one shared folder.
"""

import contextlib
import itertools
import re
import select
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .debian import unpacked
from .kernels import Kernel
from .libraries import OURS, Library, Result, Word, program, run

#: For anything that should happen soon, on a machine that may be heavily loaded.
PATIENCE_S = 300

INIT = """#!/busybox sh
/busybox mkdir /applets /host /memory /merged
/busybox --install -s /applets
export PATH=/applets
for module in {modules}; do insmod /$module.ko; done
mount -t 9p -o ro,trans=virtio,msize=262144,cache=loose host /host
mount -t tmpfs tmpfs /memory && mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/host,upperdir=/memory/upper,workdir=/memory/work overlay /merged
mount -t 9p -o trans=virtio,msize=262144 shared /merged{shared}
mount -t proc proc /merged/proc; mount -t sysfs sysfs /merged/sys; mount -t devtmpfs devtmpfs /merged/dev
mount -t tmpfs tmpfs /merged/run
exec <> /merged/dev/ttyS1 >&0; stty raw -echo
PATH=/usr/sbin:/usr/bin:/sbin:/bin exec /busybox chroot /merged /bin/sh -c '
    cd /run; echo ready
    while read -r job; do ( . $job.sh ) < /dev/null > $job.out 2> $job.err; echo $?; done'
"""
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]


def busybox() -> Path:
    return next(unpacked("busybox", lambda: ["busybox-static"]).rglob("bin/busybox"))


def quoted(*words: Word) -> str:
    return shlex.join(map(str, words))


def read(path: Path) -> str:
    return path.read_text(errors="backslashreplace")


def wait_for(condition: Callable[[], object], complaint: Callable[[], str]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.05)


@dataclass(frozen=True)
class Process:
    """A program that runs in the background."""

    guest: "Guest"
    job: Path

    @property
    def output(self) -> str:
        return read(self.job.with_suffix(".log"))

    @property
    def has_ended(self) -> bool:
        return self.job.with_suffix(".status").exists()

    def wait_for(self, text: str, times: int = 1) -> None:
        wait_for(lambda: self.has_ended or self.output.count(text) >= times, lambda: f"no {text!r} in:\n{self.output[-3000:]}")
        assert self.output.count(text) >= times, f"it ended without {text!r}:\n{self.output[-3000:]}"

    def tell(self, line: str, confirmation: str) -> None:
        """Writes a line to its standard input, and waits until it prints the confirmation once more."""
        before = self.output.count(confirmation)
        self.guest.shell(f"echo {quoted(line)} 1<> /run/{self.job.name}.in")
        self.wait_for(confirmation, before + 1)

    def wait_until_listening(self) -> None:
        """For a server that prints nothing: until it has a port open, and sleeps in poll()."""
        waits = f"read -r pid < {self.job}.pid; ls -l /proc/$pid/fd | grep -q umad && grep -q poll /proc/$pid/wchan"
        wait_for(lambda: self.has_ended or not self.guest.shell(waits, check=False).returncode, lambda: self.output)
        assert not self.has_ended, self.output

    def wait(self) -> None:
        wait_for(lambda: self.has_ended, lambda: f"it does not end:\n{self.output[-3000:]}")

    def kill(self) -> None:
        if not self.has_ended:
            self.guest.shell(f"read -r pid < {self.job}.pid; kill -KILL $pid", check=False)
            self.wait()


@dataclass
class Guest:
    kernel: Kernel
    #: Both sides can write here.
    shared: Path
    qemu: "subprocess.Popen[str]"
    loaded: set[str] = field(default_factory=set)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def console(self) -> str:
        return read(self.shared / "console")

    def new_file(self) -> Path:
        return self.shared / str(next(self.numbers))

    def next_line(self, timeout: float) -> str:
        assert self.qemu.stdout
        line = self.qemu.stdout.readline() if select.select([self.qemu.stdout], [], [], timeout)[0] else ""
        if not line:
            self.qemu.kill()
        assert line, f"the guest has stopped answering:\n{self.console[-3000:]}"
        return line

    def shell(self, script: str, check: bool = True, timeout: float = PATIENCE_S) -> Result:
        """Runs a script as root. One that takes too long ends the guest."""
        job = self.new_file()
        job.with_suffix(".sh").write_text(script)
        print(job, file=self.qemu.stdin, flush=True)
        done = subprocess.CompletedProcess(script, int(self.next_line(timeout)), *(read(job.with_suffix(end)) for end in (".out", ".err")))
        assert not (check and done.returncode), f"{script} gave {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done

    @contextlib.contextmanager
    def environment(self, library: Library | None, preload: Iterable[Path], env: Mapping[str, str] | None) -> Iterator[str]:
        """The words that start a program on the library. Afterwards, proves that it was loaded."""
        witness, settings = self.new_file(), dict(env or {})
        if library:
            proving = library.environment(witness, preload, {})
            settings |= {name: proving[name] for name in ("LD_PRELOAD", "WITNESS")}
        yield quoted("env", *(f"{name}={value}" for name, value in settings.items()))
        if library:
            library.assert_served(witness)

    def run(
        self, library: Library | None, *command: Word, preload: Iterable[Path] = (), env: Mapping[str, str] | None = None,
        check: bool = True, timeout: float = PATIENCE_S,
    ) -> Result:
        """Like Library.run(). Without a library, the program is left to the system's."""
        with self.environment(library, preload, env) as prefix:
            return self.shell(f"exec timeout -s KILL {timeout} {prefix} {quoted(*command)}", check, timeout + PATIENCE_S)

    def assert_passes(self, source: str, scenario: str, **settings: str) -> None:
        """Runs one scenario of a program built on check.h, on our library."""
        done = self.run(OURS, program(source), scenario, env=settings, check=False)
        assert re.sub(r"ibwarn.*\n", "", done.stdout + done.stderr) == "passed\n", done

    @contextlib.contextmanager
    def background(
        self, library: Library | None, *command: Word, preload: Iterable[Path] = (), env: Mapping[str, str] | None = None
    ) -> Iterator[Process]:
        job = self.new_file()
        job.with_suffix(".log").touch()
        process = Process(self, job)
        with self.environment(library, preload, env) as prefix:
            self.shell(f"""
                mkfifo /run/{job.name}.in; exec 3<> /run/{job.name}.in
                ( {prefix} {quoted(*command)} <&3 >> {job}.log 2>&1 & echo $! > {job}.pid; wait $!; echo $? > {job}.status ) &
                until [ -s {job}.pid ]; do sleep 0.02; done
            """)
            try:
                yield process
            finally:
                process.kill()

    def load(self, *names: str) -> None:
        """Loads those of the kernel's modules that are not loaded yet."""
        missing = {name: code for name, code in self.kernel.modules(names).items() if name not in self.loaded}
        for name, code in missing.items():
            (self.shared / f"{name}.ko").write_bytes(code)
        self.shell(f"for name in {quoted(*missing)}; do {busybox()} insmod {self.shared}/$name.ko || exit; done")
        self.loaded |= set(missing)

    def load_adapter(self) -> None:
        if "vib" not in self.loaded:
            self.load("ib_umad", "ib_uverbs")
            self.shell(quoted(busybox(), "insmod", self.kernel.adapter_module()))
            self.loaded.add("vib")


def initial_files(kernel: Kernel, shared: Path) -> Path:
    root, modules = shared / "initial", kernel.modules(BOOT_MODULES)
    root.mkdir()
    shutil.copy(busybox(), root)
    for name, code in modules.items():
        (root / f"{name}.ko").write_bytes(code)
    (root / "init").write_text(INIT.format(modules=" ".join(modules), shared=shared))
    (root / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc > ../initrd", cwd=root)
    return shared / "initrd"


@contextlib.contextmanager
def booted(kernel: Kernel) -> Iterator[Guest]:
    """A boot takes seconds, so let many tests share one."""
    with tempfile.TemporaryDirectory() as folder:
        shared = Path(folder)
        (shared / "console").touch()
        command: list[Word] = [
            *"setpriv --pdeathsig KILL qemu-system-x86_64 -accel tcg -m 1024 -nic none -nodefaults -display none -no-reboot".split(),
            "-serial", f"file:{shared}/console", "-serial", "stdio",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            "-virtfs", f"local,path={shared},mount_tag=shared,security_model=none",
            "-kernel", kernel.image, "-initrd", initial_files(kernel, shared),
            "-append", "console=ttyS0 loglevel=5 panic=-1 no_timer_check mitigations=off cryptomgr.notests init_on_alloc=0",
        ]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as qemu:
            try:
                guest = Guest(kernel, shared, qemu)
                assert guest.next_line(PATIENCE_S) == "ready\n", guest.console
                assert guest.shell("uname -r").stdout.strip() == kernel.release
                yield guest
                assert not re.search(r"BUG:|Oops|WARNING: (CPU|\S+:\d+)", guest.console), guest.console[-5000:]
            finally:
                qemu.kill()
