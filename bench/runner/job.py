"""Describes the work that jccl and its peers are all given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from . import system
from .system import ROOT, ProgramError, UnavailableError

KB = 1 << 10
MB = 1 << 20
HOSTS = ROOT / "bench/hosts"
RAIL_MBITS = 1  # On 2 cores, emulated GPUs take about a second to start and end a call.


def size_name(size: int) -> str:
    unit, name = (MB, "MB") if size >= MB else (KB, "KB") if size >= KB else (1, "B")
    return f"{size / unit:g} {name}"


@dataclass(frozen=True)
class Sweep:
    """One run of a timer. All its sizes get the same number of iterations, as in nccl-tests."""

    min_bytes: int
    max_bytes: int
    factor: int
    iterations: int
    cycles: int
    warm_up: bool = True

    def sizes(self) -> list[int]:
        sizes = [self.min_bytes]
        while sizes[-1] * self.factor <= self.max_bytes:
            sizes.append(sizes[-1] * self.factor)
        return sizes


@dataclass(frozen=True)
class Task:
    """One collective that a GPU timer times at each of some sizes, in batches of calls."""

    prefix: str  # The key of a figure is this and a size.
    sizes: tuple[int, ...]
    mode: str = "graph"
    collective: str = "all_reduce"
    datatype: str = "float"
    calls: int = 50
    large_calls: int = 5  # A batch has this many calls above 8 MB.
    batches: int = 7
    warm_up_calls: int = 1  # These precede the first size. One untimed call precedes each other.
    on_windows: bool = False  # NCCL also runs the task on symmetric windows.

    def lines(self) -> Iterator[str]:
        """Returns the task in the form that peers/gpu_tasks.h reads."""
        for number, size in enumerate(self.sizes):
            untimed = 1 if number else self.warm_up_calls
            calls = self.large_calls if size > 8 * MB else self.calls
            what = f"{self.mode} {self.collective} {self.datatype} {size}"
            yield f"{self.prefix}{size} {what} {untimed} {calls} {self.batches}\n"

    def with_sweep(self, sweep: Sweep) -> "Task":
        calls, sizes = sweep.iterations, tuple(sweep.sizes())
        return replace(self, sizes=sizes, calls=calls, large_calls=calls, batches=sweep.cycles)


class Transport(Enum):
    SHARED_MEMORY = auto()
    LOOPBACK = auto()  # The ranks use TCP on this machine's loopback interface.
    GIGABIT = auto()  # Each rank has a network namespace, whose link carries 1 Gbit/s.
    RAILS = auto()  # Each network namespace has several ranks, and a slow link for each.
    GPU_THREADS = auto()  # The ranks share GPU 0.
    GPU_PROCESSES = auto()


@dataclass(frozen=True)
class Job:
    ranks: int
    sweeps: tuple[Sweep, ...] = ()
    collective: str = "all_reduce"
    transport: Transport = Transport.SHARED_MEMORY
    datatype: str = "float"
    in_place: bool = False
    tasks: tuple[Task, ...] = ()  # The GPU timers in C take these in place of sweeps.
    settings: Mapping[str, str] = field(default_factory=dict)
    min_cpus: int = 2
    rails: int = 1  # This many ranks share a host, as threads of one process.
    congestion_control: str = "cubic"  # TCP uses this on rails, whatever the machine's default is.
    # TCP queues two offloaded packets at a link. If each has 64 KB, a rail's queue overflows.
    gso_bytes: int = 7000

    @property
    def on_gpu(self) -> bool:
        return self.transport in (Transport.GPU_THREADS, Transport.GPU_PROCESSES)

    @property
    def interface(self) -> str:
        return {Transport.GIGABIT: "eth0", Transport.RAILS: "rail"}.get(self.transport, "lo")

    @property
    def ranks_per_process(self) -> int:
        return self.ranks if self.transport is Transport.GPU_THREADS else self.rails

    @property
    def processes(self) -> int:
        return self.ranks // self.ranks_per_process

    def with_sweep(self, sweep: Sweep) -> "Job":
        tasks = tuple(task.with_sweep(sweep) for task in self.tasks)
        return replace(self, sweeps=(sweep,), tasks=tasks)

    def flags(self, sweep: Sweep) -> list[object]:
        """Returns the arguments that jccl perf and every host peer's timer take."""
        return [
            *(self.collective, "-d", self.datatype, "-w", int(sweep.warm_up)),
            *("-b", sweep.min_bytes, "-e", sweep.max_bytes, "-f", sweep.factor),
            *("-n", sweep.iterations, "-N", sweep.cycles),
        ]

    def namespaces(self) -> list[object]:
        """Returns the words before a launcher that make the job's hosts, if it has any."""
        if self.transport is Transport.RAILS:
            links = ("-r", RAIL_MBITS, "-R", self.rails, "-c", self.congestion_control)
            return [HOSTS, "up", *links, "-g", self.gso_bytes, self.processes]
        return [HOSTS, "up", "-r", 1000, self.ranks] if self.transport is Transport.GIGABIT else []

    def require(self) -> None:
        if self.on_gpu and not system.gpu():
            raise UnavailableError("nvidia-smi shows no GPU")
        if len(system.cpus()) < self.min_cpus:
            raise UnavailableError(f"it needs {self.min_cpus} CPUs")
        if self.namespaces():
            try:
                system.run([*self.namespaces(), "true"])
            except ProgramError as error:
                raise UnavailableError(str(error).splitlines()[-1]) from error
