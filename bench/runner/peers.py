"""Builds and runs the peers' timers, each in its best usual configuration."""

import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from . import job
from .cluster import HOSTS
from .job import Answer, Job, Launch, output
from .machine import ROOT, UnavailableError
from .series import Layout, Series, words

SOURCES = ROOT / "bench/peers"
PROGRAMS = ROOT / "build/bench"


def installed(file: Path) -> Path:
    if not file.exists():
        raise UnavailableError("it is not installed; bench/install-peers installs it")
    return file


def program(name: str) -> Path:
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    return PROGRAMS / name


class Mpi(ABC):
    """Launched anew for each round, since waiting MPI ranks spin."""

    def __init__(self, prefix: Path) -> None:
        self._bin = prefix / "bin"
        self._programs: dict[str, Path] = {}

    @abstractmethod
    def _options(self, layout: Layout) -> list[str]: ...

    @cached_property
    def version(self) -> str:
        text = output([installed(self._bin / "mpiexec"), "--version"])
        return str(re.findall(r"\d+\.\d+[.\d]*", text)[0])

    def _compiled(self, name: str) -> str:
        if name not in self._programs:
            self._programs[name] = program(f"{type(self).__name__.lower()}_{name}")
            # conda's wrappers name a compiler of their own, and its libraries a newer libstdc++.
            output(
                [
                    installed(self._bin / "mpicc"),
                    *("-O2", "-Wall", "-Werror", "-Wl,--allow-shlib-undefined"),
                    f"-Wl,-rpath,{self._bin.parent / 'lib'}",
                    *(SOURCES / f"mpi_{name}.c", "-o", self._programs[name]),
                ],
                {**os.environ, "OMPI_CC": "gcc", "MPICH_CC": "gcc"},
            )
        return str(self._programs[name])

    def _launch(self, layout: Layout, rank_command: list[str], *options: str) -> Launch:
        command = [*layout.place(0), str(self._bin / "mpiexec"), *options, *self._options(layout)]
        for rank in range(layout.ranks):
            # Bound to a core each, as launchers do it, but among the cores that jccl gets.
            binding = layout.confine() if layout.crowded else layout.own_core(rank)
            host = ["--host", f"host{layout.host_of(rank)}"] if layout.cluster else []
            command += [*([":"] if rank else []), "-n", "1", *host, *binding, *rank_command]
        return command, {**os.environ, "UCX_TLS": "self,sm"}

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        timer = [self._compiled("perf"), series.collective, *map(str, sizes)]
        return job.run(series.library, [self._launch(series.layout, timer)])


class OpenMpi(Mpi):
    def __init__(self, prefix: Path) -> None:
        on_path = shutil.which("ompi_info")
        super().__init__(Path(on_path).parents[1] if on_path and not prefix.exists() else prefix)

    def _options(self, layout: Layout) -> list[str]:
        shared_memory = "vader" if int(self.version.partition(".")[0]) < 5 else "sm"
        parameters = {
            "pml": "ob1",
            "btl": f"self,{'tcp' if layout.tcp or layout.cluster else shared_memory}",
            "btl_tcp_if_include": layout.interface,
            "mpi_yield_when_idle": "1" if layout.crowded else "0",
        }
        if layout.cluster:
            parameters["plm_rsh_agent"] = f"{HOSTS} ssh"
        return [
            *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
            *("--prefix", str(self._bin.parent)),
            *(word for parameter in parameters.items() for word in ("--mca", *parameter)),
        ]

    def drill(self, series: Series, arguments: list[str]) -> list[Launch]:
        options = ("--with-ft", "ulfm") if series.mode == "ULFM" else ()
        command = [self._compiled("drill"), *arguments, series.mode or "default"]
        return [self._launch(series.layout, command, *options)]


class Mpich(Mpi):
    def _options(self, layout: Layout) -> list[str]:
        return ["-launcher", "fork", "-hosts", "127.0.0.1"]


class Gloo:
    def __init__(self, prefix: Path, jobs: ExitStack) -> None:
        self._python = prefix / "bin/python"
        self._jobs = jobs
        self._timers: dict[Layout, Job] = {}

    @cached_property
    def version(self) -> str:
        query = "import importlib.metadata as m; print(m.version('torch'))"
        return "in PyTorch " + output([installed(self._python), "-c", query])

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        layout = series.layout
        if layout not in self._timers:
            timer = [*layout.confine(), str(self._python), str(SOURCES / "gloo_perf.py")]
            store = self._jobs.enter_context(TemporaryDirectory()) + "/store"
            environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
            launches = [
                ([*timer, str(rank), str(layout.ranks), store], environment)
                for rank in range(layout.ranks)
            ]
            self._timers[layout] = self._jobs.enter_context(Job("Gloo", launches))
        return self._timers[layout].ask(words(sizes))

    def drill(self, series: Series, arguments: list[str]) -> list[Launch]:
        layout = series.layout
        store = self._jobs.enter_context(TemporaryDirectory()) + "/store"
        command = [*layout.confine(), str(self._python), str(SOURCES / "gloo_drill.py"), *arguments]
        # Or OpenMP would leave a file in /dev/shm for each rank.
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "KMP_INIT_AT_FORK": "FALSE"}
        return [([*command, str(layout.ranks), store], environment)]


class TcpStream:
    """What a link can carry: one plain connection, from a cluster's last host to its first."""

    version = "one connection with the kernel's default settings"

    def __init__(self, jobs: ExitStack) -> None:
        self._jobs = jobs
        self._timers: dict[Layout, Job] = {}

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        layout = series.layout
        if layout not in self._timers:
            timer = [sys.executable, str(SOURCES / "stream_perf.py")]
            launches = [
                ([*layout.place(rank), *timer, role, "host0"], os.environ)
                for rank, role in ((0, "receive"), (layout.ranks - 1, "send"))
            ]
            self._timers[layout] = self._jobs.enter_context(Job("TCP stream", launches))
        return self._timers[layout].ask(words(sizes))
