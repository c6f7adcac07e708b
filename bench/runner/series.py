"""What is timed, and where."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from . import machine
from .job import Answer

ROOT = Path(__file__).resolve().parents[2]

# Streams that share a hardware queue run in turn, which kernels that wait for each other cannot.
GPU_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}


class UnavailableError(Exception):
    """Something cannot run on this machine; the message says why."""


@dataclass(frozen=True)
class Layout:
    ranks: int
    cores: int = 0  # Processes on that many cores; with none, threads that share a GPU.

    @property
    def on_gpu(self) -> bool:
        return self.cores == 0

    @property
    def crowded(self) -> bool:
        return 0 < self.cores < self.ranks

    def require(self) -> None:
        if self.on_gpu and not machine.gpu():
            raise UnavailableError("nvidia-smi shows no GPU")
        if self.cores > len(machine.cpus()):
            raise UnavailableError(f"this machine has {len(machine.cpus())} CPUs")

    def confine(self) -> list[str]:
        """The words before a command that keep it on this layout's cores."""
        return ["taskset", "-c", ",".join(map(str, machine.cpus()[: self.cores]))]

    def __str__(self) -> str:
        if self.on_gpu:
            return f"{self.ranks} threads on one GPU"
        return f"{self.ranks} processes on {self.cores} cores"


PAIR = Layout(2, cores=2)


@dataclass(frozen=True)
class Series:
    """One library's times for one float32 collective, over sizes."""

    library: str
    mode: str
    collective: str
    layout: Layout

    @property
    def label(self) -> str:
        return f"{self.library} {self.mode}".strip()

    def __str__(self) -> str:
        return f"{self.label}, {self.collective}, {self.layout}"


class Library(Protocol):
    @property
    def version(self) -> str: ...

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        """Microseconds a call at each size, for one round."""


def words(sizes: tuple[int, ...]) -> str:
    return " ".join(map(str, sizes))
