"""Describes this machine, and runs commands on it."""

import os
import platform
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 180
GRACE_SECONDS = 5

Command = Sequence[object]


class UnavailableError(Exception):
    """A case or a peer cannot run on this machine. The message says why."""


class ProgramError(Exception):
    """A program failed, hung or got a wrong result."""


def run(
    command: Command,
    environment: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT_SECONDS,
    check: bool = True,
) -> str:
    """Returns a command's standard output. The environment adds to this process's own."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words,
        env={**os.environ, **(environment or {})},
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise ProgramError(f"{' '.join(words)} did not end within {timeout:g} s") from None
        finally:
            stop(process)
    if check and process.returncode:
        status = f"{' '.join(words)} exited with status {process.returncode}"
        raise ProgramError(f"{status}:\n{output[-2000:]}{errors[-2000:]}")
    return output


def stop(process: subprocess.Popen[str]) -> None:
    """Ends the process group of a running process. SIGTERM lets a launcher clean up first."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)


@cache
def cpus() -> list[int]:
    """Returns the CPUs that this process may use: one of each core, and then the hyperthreads."""

    def is_hyperthread(cpu: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.exists() and int(re.split("[,-]", siblings.read_text())[0]) != cpu

    return sorted(os.sched_getaffinity(0), key=lambda cpu: (is_hyperthread(cpu), cpu))


@cache
def gpu() -> str:
    """Returns the name of GPU 0, or "" if there is none."""
    if not shutil.which("nvidia-smi"):
        return ""
    try:
        return run(["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]).strip()
    except ProgramError:
        return ""


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = re.sub(r"\((R|TM)\)| Processor", "", model[1]) if model else platform.machine()
    return ", ".join(filter(None, [processor, f"{len(cpus())} CPUs", gpu()]))
