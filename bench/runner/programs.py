"""Starts `jccl perf`, the peers' timers and the few other programs, and reads their figures.

All but `jccl perf` print lines of the form "@ KEY NUMBER".
"""

import json
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from . import system
from .job import HOSTS, Job, Sweep, Transport
from .system import ROOT, Command, ProgramError, UnavailableError, run

SOURCES = ROOT / "bench/peers"
PEERS = ROOT / "build/peers"
BINARIES = ROOT / "build/bench"
C_FLAGS = ("-O2", "-Wall", "-Werror", "-Wl,--allow-shlib-undefined,--disable-new-dtags")
GPU_TIMEOUT_SECONDS = 30
RAILS_TIMEOUT_SECONDS = 400

# Kernels that wait for each other must not share a hardware queue.
GPU_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}

# A key ends in a size in bytes, whose figure is microseconds a call, or else names a figure.
Figures = dict[str, float]
Readings = dict[str, list[float]]


class Program(ABC):
    @abstractmethod
    def versions(self, jccl: Path) -> dict[str, str]:
        """Names the software that the program runs, or raises UnavailableError."""

    @abstractmethod
    def measure(self, job: Job, jccl: Path) -> Figures:
        """Runs one round. `jccl` is the command of the build under test."""

    def close(self) -> None:  # noqa: B027
        """Ends any process that the program has kept between rounds."""


class Timer(Program):
    """A program that times sweeps. A round's figure at a size is the median of the cycles."""

    @abstractmethod
    def time(self, job: Job, sweep: Sweep, jccl: Path) -> Readings: ...

    def measure(self, job: Job, jccl: Path) -> Figures:
        sweeps = (self.time(job, sweep, jccl) for sweep in job.sweeps)
        return {key: median(values) for readings in sweeps for key, values in readings.items()}


def group(pairs: Iterable[tuple[object, float]]) -> Readings:
    readings: Readings = {}
    for key, value in pairs:
        readings.setdefault(str(key), []).append(value)
    return readings


def parse_lines(output: str) -> Readings:
    lines = re.findall(r"^@ ([\w/]+) (\S+)$", output, re.MULTILINE)
    if not lines:
        raise ProgramError(f"a program printed no figures:\n{output}")
    return group((key, float(number)) for key, number in lines)


def parse_perf(document: str, sizes: Sequence[int], in_place: bool) -> Readings:
    """Reads jccl perf's JSON. A size that is too small to divide among the ranks is left out."""
    half = "in_place" if in_place else "out_of_place"
    rows = zip(cycle(sizes), json.loads(document)["results"], strict=False)
    return group((size, row[half]["time"]) for size, row in rows if row["size"])


def installed(file: Path) -> Path:
    if not file.exists():
        raise UnavailableError(f"{file} is missing; bench/install-peers installs it")
    return file


@cache
def compiled(source: str, name: str, compiler: Path | str, *flags: object) -> Path:
    BINARIES.mkdir(parents=True, exist_ok=True)
    # conda's MPI wrappers would otherwise call a compiler of their own.
    wrappers = {"OMPI_CC": "gcc", "MPICH_CC": "gcc"}
    run([compiler, *C_FLAGS, SOURCES / f"{source}.c", "-o", BINARIES / name, *flags], wrappers)
    return BINARIES / name


@cache
def jccl_versions(jccl: Path) -> dict[str, str]:
    home = run([jccl.resolve().with_name("java-home")]).strip()
    java = re.findall(r'JAVA_VERSION="(.*)"', Path(home, "release").read_text())[0]
    return {"jccl": re.findall(r"\d+\.\S+", run([jccl, "--version"]))[0], "Java": java}


def run_jccl(job: Job, jccl: Path, command: Command, *options: object, **settings: str) -> str:
    """Runs a command as the job's ranks. The options are those of `jccl run`."""
    settings |= {**job.settings, **GPU_QUEUES, "NCCL_SOCKET_IFNAME": job.interface}
    if job.transport is Transport.LOOPBACK:
        settings["NCCL_SHM_DISABLE"] = "1"
    if job.namespaces():
        settings["NCCL_COMM_ID"] = "10.77.0.1:20000"
        command = ["sh", "-c", 'exec "$0" on "host$JCCL_RANK" "$@"', HOSTS, *command]
    if job.transport is not Transport.GPU_THREADS:
        command = [*job.namespaces(), jccl, "run", "-n", job.processes, *options, *command]
    if job.transport is Transport.RAILS:
        return run(command, settings, RAILS_TIMEOUT_SECONDS)
    return run(command, settings, GPU_TIMEOUT_SECONDS if job.on_gpu else system.TIMEOUT_SECONDS)


@dataclass(frozen=True)
class JcclPerf(Timer):
    buffers: str = "plain"
    datatype: str = ""  # This replaces the job's type.
    settings: Mapping[str, str] = field(default_factory=dict)

    def versions(self, jccl: Path) -> dict[str, str]:
        return jccl_versions(jccl)

    def time(self, job: Job, sweep: Sweep, jccl: Path) -> Readings:
        device = "cuda" if job.on_gpu or job.transport is Transport.RAILS else "cpu"
        flags = [
            *replace(job, datatype=self.datatype or job.datatype).flags(sweep),
            *("-a", 3, "--buffers", self.buffers, "--device", device),
            *("-g", job.ranks_per_process),
        ]
        with TemporaryDirectory() as folder:
            file = Path(folder, "perf.json")
            run_jccl(job, jccl, [jccl, "perf", *flags, "-J", file], **self.settings)
            return parse_perf(file.read_text(), sweep.sizes(), job.in_place)


class Mpi(Timer):
    name: str

    @abstractmethod
    def prefix(self) -> Path: ...

    @abstractmethod
    def options(self, job: Job) -> list[object]:
        """Returns mpiexec's options, which choose the library's fastest usual transport."""

    def settings(self) -> dict[str, str]:
        return {"UCX_TLS": "self,sm"}

    def version(self) -> str:
        return mpi_version(self.prefix())

    def versions(self, jccl: Path) -> dict[str, str]:
        return {self.name: self.version()}

    def binary(self, source: str) -> Path:
        name = f"{type(self).__name__.lower()}_{source}"
        rpath = f"-Wl,-rpath,{self.prefix() / 'lib'}"
        return compiled(source, name, installed(self.prefix() / "bin/mpicc"), rpath)

    def launch(self, job: Job, program: Command, *options: str, check: bool = True) -> Readings:
        """Binds each rank to a core if there are enough, as MPI's launchers do."""
        command = [self.prefix() / "bin/mpiexec", *options, *self.options(job)]
        if job.namespaces():
            # The shell stays on the switch, since its process id names the cluster.
            on_host0 = ["sh", "-c", '"$0" on host0 "$@"; exit', HOSTS]
            command = [*job.namespaces(), *on_host0, *command]
        for rank in range(job.ranks):
            host = ["--host", f"host{rank}"] if job.namespaces() else []
            cpus = system.cpus() if is_oversubscribed(job) else [system.cpus()[rank]]
            binding = ["taskset", "-c", ",".join(map(str, cpus))]
            command += [*([":"] if rank else []), "-n", 1, *host, *binding, *program]
        return parse_lines(run(command, self.settings(), check=check))

    def time(self, job: Job, sweep: Sweep, jccl: Path) -> Readings:
        in_place = ["-P"] if job.in_place else []
        return self.launch(job, [self.binary("mpi_perf"), *job.flags(sweep), *in_place])


def is_oversubscribed(job: Job) -> bool:
    return job.ranks > len(system.cpus())


@cache
def mpi_version(prefix: Path) -> str:
    text = run([installed(prefix / "bin/mpiexec"), "--version"])
    return str(re.findall(r"\d+\.\d+[.\d]*", text)[0])


class OpenMpi(Mpi):
    name = "Open MPI"

    def prefix(self) -> Path:
        own, on_path = PEERS / "openmpi", shutil.which("ompi_info")
        return Path(on_path).parents[1] if on_path and not own.exists() else own

    def major_version(self) -> int:
        return int(self.version().partition(".")[0])

    def options(self, job: Job) -> list[object]:
        shared_memory = "sm" if self.major_version() >= 5 else "vader"
        parameters = {
            "pml": "ob1",
            "btl": f"self,{shared_memory if job.transport is Transport.SHARED_MEMORY else 'tcp'}",
            "btl_tcp_if_include": job.interface,
            "mpi_yield_when_idle": int(is_oversubscribed(job)),
            **({"plm_rsh_agent": f"{HOSTS} ssh"} if job.namespaces() else {}),
        }
        return [
            *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
            *("--prefix", self.prefix()),
            *(word for parameter in parameters.items() for word in ("--mca", *parameter)),
        ]


class Mpich(Mpi):
    name = "MPICH"

    def prefix(self) -> Path:
        return PEERS / "mpich"

    def options(self, job: Job) -> list[object]:
        return ["-launcher", "fork", "-hosts", "127.0.0.1"]


class Ucc(OpenMpi):
    """Open MPI with the collectives of UCC in place of its own."""

    def versions(self, jccl: Path) -> dict[str, str]:
        text = run([installed(self.prefix() / "bin/ucc_info"), "-v"])
        return {"UCC": re.findall(r"\d+\.\d+[.\d]*", text)[0]}

    def settings(self) -> dict[str, str]:
        return {**super().settings(), "UCC_TLS": "ucp,self"}

    def options(self, job: Job) -> list[object]:
        ucc = ("--mca", "coll_ucc_enable", 1, "--mca", "coll_ucc_priority", 100)
        return [*super().options(job), *ucc]


class IntelMpi(Mpi):
    name = "Intel MPI"

    def prefix(self) -> Path:
        return PEERS / "intelmpi"

    def settings(self) -> dict[str, str]:
        return {"I_MPI_ROOT": str(self.prefix()), "I_MPI_FABRICS": "shm"}

    def options(self, job: Job) -> list[object]:
        return ["-bootstrap", "fork", "-localhost", "127.0.0.1", "-hosts", "127.0.0.1"]

    def binary(self, source: str) -> Path:
        """Uses MPICH's header, since the package has none and the two libraries share an ABI."""
        headers, libraries = installed(Mpich().prefix() / "include"), self.prefix() / "lib"
        flags = (f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lmpi")
        return compiled(source, f"intelmpi_{source}", "gcc", *flags)


class Gloo(Timer):
    def python(self) -> Path:
        own = PEERS / "gloo/bin/python"
        return own if own.exists() else Path(sys.executable)

    def versions(self, jccl: Path) -> dict[str, str]:
        query = "import importlib.metadata as m; print(m.version('torch'))"
        version = run([self.python(), "-c", query], check=False).strip().partition("+")[0]
        if not version:
            raise UnavailableError("PyTorch is missing; bench/install-peers installs it")
        return {"Gloo of PyTorch": version}

    def time(self, job: Job, sweep: Sweep, jccl: Path) -> Readings:
        flags = [*job.flags(sweep), "-g", job.ranks, *(["-P"] if job.in_place else [])]
        # OpenMP would otherwise leave a file in /dev/shm for each forked rank.
        settings = {"GLOO_SOCKET_IFNAME": "lo", "KMP_INIT_AT_FORK": "FALSE"}
        return parse_lines(run([self.python(), SOURCES / "gloo_perf.py", *flags], settings))
