"""Starts the GPU timers that are written in C, and reads their figures."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile

from .job import KB, Job, Task, Transport
from .programs import (
    GPU_QUEUES,
    GPU_TIMEOUT_SECONDS,
    PEERS,
    Figures,
    Program,
    compiled,
    installed,
    jccl_versions,
    parse_lines,
)
from .system import TIMEOUT_SECONDS, Command, UnavailableError, run

CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
NCCL = PEERS / "nccl"
SETTINGS = {**GPU_QUEUES, "NCCL_SOCKET_IFNAME": "lo"}
NCCL_ON_ONE_GPU = {
    "NCCL_MULTI_RANK_GPU_ENABLE": "1",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
}
FIRST_BATCH = "first/"  # This precedes the key of an eager task's first batch at a size.


def cuda_program(source: str, *flags: str) -> Path:
    if not (CUDA / "include/cuda.h").exists():
        raise UnavailableError(f"{CUDA} has no CUDA toolkit; set CUDA_HOME")
    cuda = (f"-I{CUDA}/include", f"-L{CUDA}/lib64/stubs", "-lcuda")
    return compiled(source, source, "gcc", *flags, *cuda)


def nccl_perf() -> Path:
    library = installed(NCCL / "lib/libnccl.so.2")
    flags = (f"-I{NCCL}/include", str(library), f"-Wl,-rpath,{library.parent}", "-pthread", "-ldl")
    return cuda_program("nccl_perf", *flags)


def cublas() -> Path:
    """Returns the toolkit's cuBLAS, or else the one that pip has installed."""
    of_pip = (folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib"))
    for folder in (CUDA / "lib64", *of_pip):
        if found := sorted(folder.glob("libcublas.so.*")):
            return found[0]
    raise UnavailableError(f"{CUDA} has no cuBLAS")


def time_tasks(
    command: Command,
    tasks: Iterable[Task],
    settings: Mapping[str, str],
    timeout: float = GPU_TIMEOUT_SECONDS,
) -> Figures:
    """Returns the median of each size's batches, and the first batch of those that are eager."""
    tasks = list(tasks)
    with NamedTemporaryFile("w") as file:
        file.writelines(line for task in tasks for line in task.lines())
        file.flush()
        readings = parse_lines(run([*command, file.name], {**SETTINGS, **settings}, timeout))
    eager = (task for task in tasks if task.mode == "eager" and task.batches > 1)
    keys = (f"{task.prefix}{size}" for task in eager for size in task.sizes)
    first = {FIRST_BATCH + key: readings[key][0] for key in keys if key in readings}
    return {key: median(values) for key, values in readings.items()} | first


def nccl_perf_command(job: Job) -> list[object]:
    command: list[object] = [nccl_perf(), "-g", job.ranks]
    if job.transport is Transport.GPU_PROCESSES:
        command += ["-F"]
    if any(task.mode == "beside_products" for task in job.tasks):
        command += ["-B", cublas()]
    return command


@cache
def fill_cache(jccl: Path) -> None:
    """Lets jccl compile its kernels and make its class archive, so that no timed run does."""
    command = [jccl, "exec", *nccl_perf_command(Job(2))]
    time_tasks(command, [Task("", (KB,), calls=1, batches=1)], {}, TIMEOUT_SECONDS)


@dataclass(frozen=True)
class JcclExec(Program):
    """Runs peers/nccl_perf.c on jccl's libnccl.so.2."""

    settings: Mapping[str, str] = field(default_factory=dict)

    def versions(self, jccl: Path) -> dict[str, str]:
        fill_cache(jccl)
        return jccl_versions(jccl)

    def measure(self, job: Job, jccl: Path) -> Figures:
        command = [jccl, "exec", *nccl_perf_command(job)]
        return time_tasks(command, job.tasks, {**job.settings, **self.settings})


@dataclass(frozen=True)
class Nccl(Program):
    """Runs peers/nccl_perf.c on NCCL."""

    on_windows: bool = False

    def versions(self, jccl: Path) -> dict[str, str]:
        nccl_perf()
        header = (NCCL / "include/nccl.h").read_text()
        return {"NCCL": ".".join(re.findall(r"#define NCCL_(?:MAJOR|MINOR|PATCH) (\d+)", header))}

    def measure(self, job: Job, jccl: Path) -> Figures:
        command = [*nccl_perf_command(job), *(["-W"] if self.on_windows else [])]
        tasks = (task for task in job.tasks if task.on_windows or not self.on_windows)
        settings = {**job.settings, **NCCL_ON_ONE_GPU}
        if job.ranks > 2:  # All ranks' blocks must be resident at once.
            settings["NCCL_MAX_CTAS"] = str(128 // job.ranks)
        return time_tasks(command, tasks, settings)


class PcieCopies(Program):
    """Runs peers/pcie_copies.c."""

    def versions(self, jccl: Path) -> dict[str, str]:
        cuda_program("pcie_copies")
        return {}

    def measure(self, job: Job, jccl: Path) -> Figures:
        return time_tasks([cuda_program("pcie_copies")], job.tasks, {})


@dataclass(frozen=True)
class TcpStreams(Program):
    """Runs peers/tcp_streams.c."""

    streams: int

    def versions(self, jccl: Path) -> dict[str, str]:
        cuda_program("tcp_streams", "-pthread")
        return {}

    def measure(self, job: Job, jccl: Path) -> Figures:
        return time_tasks([cuda_program("tcp_streams", "-pthread"), self.streams], job.tasks, {})
