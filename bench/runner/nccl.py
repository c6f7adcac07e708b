"""Builds and runs NCCL's timers, with ranks that share one GPU."""

import ctypes
import os
import shutil
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from .job import Answer, Job, Launch, output
from .machine import UnavailableError
from .peers import SOURCES, installed, program
from .series import GPU_QUEUES, Layout, Series, words

SHARING_A_GPU = {
    **GPU_QUEUES,
    "NCCL_MULTI_RANK_GPU_ENABLE": "1",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
}

# NCCL's own choice for some clouds. Elsewhere it has one socket and no thread for it.
FOUR_SOCKETS = {"NCCL_SOCKET_NTHREADS": "4", "NCCL_NSOCKS_PERTHREAD": "1"}


class Nccl:
    """The modes are plain, window, 4 sockets, and copy: a device-to-device copy, for the floor."""

    def __init__(self, prefix: Path, jobs: ExitStack) -> None:
        self._prefix = prefix
        self._library = prefix / "lib/libnccl.so.2"
        self._jobs = jobs
        self._programs: dict[str, Path] = {}
        self._timers: dict[tuple[str, Layout, str, int], Job] = {}

    @cached_property
    def version(self) -> str:
        if not shutil.which("nvcc"):
            raise UnavailableError("building its timer needs nvcc on PATH")
        code = ctypes.c_int()
        try:
            ctypes.CDLL(str(installed(self._library))).ncclGetVersion(ctypes.byref(code))
        except OSError as error:
            raise UnavailableError(f"it does not load: {error}") from error
        version = f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"
        if code.value < 23000:
            raise UnavailableError(f"it is version {version}; ranks share a GPU from 2.30 on")
        return version

    def _compiled(self, name: str) -> str:
        if name not in self._programs:
            output(
                [
                    *("nvcc", "-O2", "-std=c++20", "-Xcompiler=-Wall,-Werror,-pthread"),
                    *(SOURCES / f"{name}.cpp", "-I", self._prefix / "include", "-o", program(name)),
                    *("-Xlinker", self._library, "-Xlinker", f"-rpath={self._library.parent}"),
                    *("-Xlinker", "--allow-shlib-undefined", "-Xlinker", "--disable-new-dtags"),
                ]
            )
            self._programs[name] = program(name)
        return str(self._programs[name])

    def init(self) -> Launch:
        return [self._compiled("nccl_init")], {**os.environ, **SHARING_A_GPU}

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        copy = series.mode == "copy"
        layout = Layout(1) if copy else series.layout
        key = (series.mode, layout, series.setting, max(sizes))
        if key not in self._timers or self._timers[key].is_stopped:
            timer = Job("NCCL", [self._launch(series, layout, max(sizes))], layout.patience)
            self._timers[key] = self._jobs.enter_context(timer)
        collective = "copy" if copy else series.collective
        return self._timers[key].ask(f"{collective} {series.element} {words(sizes)}")

    def _launch(self, series: Series, layout: Layout, largest: int) -> Launch:
        environment = {**os.environ, **SHARING_A_GPU, **series.environment}
        if layout.ranks > 2:  # All ranks' blocks must be resident at once.
            environment["NCCL_MAX_CTAS"] = str(128 // layout.ranks)
        if series.mode == "4 sockets":
            environment |= FOUR_SOCKETS
        memory = "window" if series.mode == "window" else "plain"
        ranks = "hosts" if layout.tcp else "processes" if layout.processes else "threads"
        command = [self._compiled("nccl_perf"), memory, ranks, str(layout.ranks), str(largest)]
        return command, environment
