"""What is timed, and where."""

from dataclasses import dataclass
from typing import Protocol

from . import machine, sizes
from .cluster import Cluster
from .job import PATIENCE_SECONDS, Answer
from .machine import UnavailableError

# Streams that share a hardware queue run in turn, which kernels that wait for each other cannot.
GPU_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}
GPU_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Layout:
    ranks: int
    cores: int = 0  # Processes on that many cores; with none, ranks that share a GPU.
    tcp: bool = False  # On this machine, but by TCP on loopback.
    cluster: Cluster | None = None  # Dealt to these hosts, in blocks.
    processes: bool = False  # On a GPU, in place of threads.

    @property
    def on_gpu(self) -> bool:
        return self.cores == 0

    @property
    def crowded(self) -> bool:
        return 0 < self.cores < self.ranks

    @property
    def patience(self) -> int:
        """The seconds that a timer may take over a request."""
        return GPU_PATIENCE_SECONDS if self.on_gpu else PATIENCE_SECONDS

    @property
    def interface(self) -> str:
        return "eth0" if self.cluster else "lo"

    @property
    def usual_sizes(self) -> tuple[int, ...]:
        if self.on_gpu:
            return sizes.GPU
        return sizes.HOST[:-1] if self.crowded and not self.cluster else sizes.HOST

    def require(self) -> None:
        if self.on_gpu and not machine.gpu():
            raise UnavailableError("nvidia-smi shows no GPU")
        if self.cores > len(machine.cpus()):
            raise UnavailableError(f"this machine has {len(machine.cpus())} CPUs")
        if self.cluster:
            self.cluster.require()

    def host_of(self, rank: int) -> int:
        return rank * self.cluster.hosts // self.ranks if self.cluster else 0

    def place(self, rank: int) -> list[str]:
        """The words before a rank's command that put it on its host and on this layout's cores."""
        return [*(self.cluster.on(self.host_of(rank)) if self.cluster else ()), *self.confine()]

    def confine(self) -> list[str]:
        """The words before a command that keep it on this layout's cores."""
        cpus = machine.cpus() if self.on_gpu else machine.cpus()[: self.cores]
        return ["taskset", "-c", ",".join(map(str, cpus))]

    def own_core(self, rank: int) -> list[str]:
        """The words before a rank's command that bind it to one of those cores."""
        return ["taskset", "-c", str(machine.cpus()[rank % self.cores])]

    def __str__(self) -> str:
        where = f", {self.cluster}" if self.cluster else ", TCP on loopback" if self.tcp else ""
        if self.on_gpu:
            return f"{self.ranks} {'processes' if self.processes else 'threads'} on one GPU{where}"
        return f"{self.ranks} processes on {self.cores} cores{where}"


PAIR = Layout(2, cores=2)


@dataclass(frozen=True)
class Series:
    """One library's times for one collective, over sizes."""

    library: str
    mode: str
    collective: str
    layout: Layout
    setting: str = ""  # NAME=VALUE, for jccl or NCCL.
    tuned: bool = False  # With the file that jccl tune writes for the layout.
    sizes: tuple[int, ...] = ()  # In place of the layout's usual ones.
    element: str = "float32"  # Others only on a GPU.

    @property
    def work(self) -> str:
        return self.collective + ("" if self.element == "float32" else f" of {self.element}")

    @property
    def environment(self) -> dict[str, str]:
        name, _, value = self.setting.partition("=")
        return {name: value} if name else {}

    @property
    def label(self) -> str:
        parts = (self.library, self.mode, "tuned" if self.tuned else "", self.setting)
        return " ".join(filter(None, parts))

    def __str__(self) -> str:
        return f"{self.label}, {self.work}, {self.layout}"


class Library(Protocol):
    @property
    def version(self) -> str: ...

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        """Microseconds a call at each size, for one round."""


def words(sizes: tuple[int, ...]) -> str:
    return " ".join(map(str, sizes))
