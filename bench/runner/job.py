"""Describes the work that jccl and its peers are all given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from . import system
from .system import ROOT, ProgramError, UnavailableError

KB = 1 << 10
MB = 1 << 20
HOSTS = ROOT / "bench/hosts"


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


class Transport(Enum):
    SHARED_MEMORY = auto()
    LOOPBACK = auto()  # The ranks use TCP on this machine's loopback interface.
    GIGABIT = auto()  # Each rank has a network namespace, whose link carries 1 Gbit/s.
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
    graph_launches: int = 0
    settings: Mapping[str, str] = field(default_factory=dict)
    min_cpus: int = 2

    @property
    def on_gpu(self) -> bool:
        return self.transport in (Transport.GPU_THREADS, Transport.GPU_PROCESSES)

    @property
    def interface(self) -> str:
        return "eth0" if self.transport is Transport.GIGABIT else "lo"

    def flags(self, sweep: Sweep) -> list[object]:
        """Returns the arguments that jccl perf and every peer's timer take."""
        return [
            *(self.collective, "-d", self.datatype, "-w", int(sweep.warm_up)),
            *("-b", sweep.min_bytes, "-e", sweep.max_bytes, "-f", sweep.factor),
            *("-n", sweep.iterations, "-N", sweep.cycles),
            *(("-G", self.graph_launches) if self.graph_launches else ()),
        ]

    def namespaces(self) -> list[object]:
        """Returns the words before a launcher that make the job's hosts, if it has any."""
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
