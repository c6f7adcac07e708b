"""A job in an all-reduce loop, one of whose ranks goes wrong, and what the others make of it.

Each library has a program that takes the arguments FAULT VICTIM TIMEOUT_SECONDS, where a time-out
of 0 is the library's default. Its ranks print lines of the form "@ EVENT RANK PID NANOS TEXT",
with the system's monotonic clock. The events:

    ready      it is warm. It now loops, or for "count" and "op" makes one more call
    failed     a call threw, with this text
    recovered  it has shrunk the communicator, and finished an all-reduce on the new one
    returned   the one more call did not throw; the text is "right" or "wrong"
    done       it has no more to say
"""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Protocol, runtime_checkable

from .job import JobError, Launch
from .series import Series

VICTIM = 2
SIGNALS = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}
LAUNCH_SECONDS = 60


@runtime_checkable
class Drilled(Protocol):
    def drill(self, series: Series, arguments: list[str]) -> list[Launch]:
        """What starts all ranks of the library's program."""


@dataclass(frozen=True)
class Event:
    what: str  # As above, or "printed" for any other output.
    seconds: float
    text: str
    rank: int = -1
    pid: int = 0

    @staticmethod
    def parse(line: str) -> "Event":
        if match := re.fullmatch(r"@ (\w+) (\d+) (\d+) (\d+) ?(.*)", line):
            return Event(match[1], int(match[4]) / 1e9, match[5], int(match[2]), int(match[3]))
        return Event("printed", time.monotonic(), line)


class Drill:
    def __init__(self, launches: Sequence[Launch], ranks: int) -> None:
        self._ranks = ranks
        self._events: list[Event] = []
        self._arrivals: SimpleQueue[Event | None] = SimpleQueue()
        self._pidfds: dict[int, int] = {}  # Unlike a pid, one never comes to mean another process.
        reading, writing = os.pipe()
        self._processes = [
            subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=writing, stderr=writing
            )
            for command, environment in launches
        ]
        os.close(writing)
        threading.Thread(target=self._read, args=[reading], daemon=True).start()

    def run(
        self, fault: str, loop_seconds: float, patience_seconds: float
    ) -> tuple[float, list[Event]]:
        """Returns the time of the fault, and what was said until all others were done."""
        self._listen(lambda: len(self._seen("ready")) == self._ranks, LAUNCH_SECONDS)
        if VICTIM not in (ready := self._seen("ready")):
            raise JobError("\n".join([*(e.text for e in self._events), "the drill did not start"]))
        start = ready[VICTIM].seconds
        if fault in SIGNALS:
            time.sleep(loop_seconds)
            start = time.monotonic()
            signal.pidfd_send_signal(self._pidfds[VICTIM], SIGNALS[fault])
        others = set(range(self._ranks)) - {VICTIM}
        self._listen(lambda: others <= self._seen("done").keys(), patience_seconds)
        return start, self._events

    def __enter__(self) -> "Drill":
        return self

    def __exit__(self, *_: object) -> None:
        for pidfd in self._pidfds.values():
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            os.close(pidfd)
        for process in self._processes:
            process.terminate()  # Which lets a launcher remove its files.
        for process in self._processes:
            process.wait()

    def _read(self, pipe: int) -> None:
        with os.fdopen(pipe, errors="replace") as lines:
            for line in lines:
                self._arrivals.put(Event.parse(line.rstrip()))
        self._arrivals.put(None)

    def _listen(self, is_over: Callable[[], bool], seconds: float) -> None:
        """Also ends when all processes have."""
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while not is_over():
                event = self._arrivals.get(timeout=max(0, deadline - time.monotonic()))
                if not event:
                    self._arrivals.put(None)  # For the next listener.
                    return
                self._events.append(event)
                if event.what == "ready":
                    with suppress(ProcessLookupError):
                        self._pidfds[event.rank] = os.pidfd_open(event.pid)

    def _seen(self, what: str) -> dict[int, Event]:
        return {event.rank: event for event in self._events if event.what == what}
