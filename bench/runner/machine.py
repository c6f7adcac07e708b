"""The processors and the GPU of this machine."""

import os
import platform
import re
import shutil
import subprocess
from datetime import date
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class UnavailableError(Exception):
    """Something cannot run on this machine; the message says why."""


@cache
def cpus() -> list[int]:
    """The CPUs that we may use: one of each core first, then their hyperthreads."""

    def is_second_thread(cpu: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.exists() and int(re.split("[,-]", siblings.read_text())[0]) != cpu

    return sorted(os.sched_getaffinity(0), key=lambda cpu: (is_second_thread(cpu), cpu))


@cache
def gpu() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.strip().replace(", ", ", driver ") if answer.returncode == 0 else None


def describe() -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "Processor": f"{model[1] if model else platform.machine()}, {len(cpus())} CPUs",
        "GPU": gpu() or "none",
        "Linux": platform.release().partition("-")[0],
        "Date": date.today().isoformat(),
    }
