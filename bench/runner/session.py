"""One run of the benchmark: its options, its libraries and its results so far."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .jccl import Jccl
from .job import JobError
from .machine import UnavailableError
from .results import Results
from .series import Layout, Library, Series


@dataclass
class Session:
    jccl: Jccl
    peers: Mapping[str, Library]
    results: Results
    round_count: int
    chosen_sizes: tuple[int, ...] | None
    other_build: Path | None = None
    alone: bool = False  # Without peers.
    failed: set[Series] = field(default_factory=set)
    started: float = field(default_factory=time.monotonic)

    def sizes(self, usual: tuple[int, ...]) -> tuple[int, ...]:
        return self.chosen_sizes or usual

    def rounds(self, what: str, at_most: int = sys.maxsize) -> Iterator[int]:
        """Counts the rounds, showing progress."""
        count = min(self.round_count, at_most)
        for number in range(count):
            elapsed = time.monotonic() - self.started
            print(f"[{elapsed:4.0f} s] {what}: round {number + 1} of {count}", file=sys.stderr)
            yield number

    def can_run(self, layout: Layout) -> bool:
        try:
            layout.require()
        except UnavailableError as why:
            self.results.skipped[str(layout)] = str(why)
            return False
        return True

    def alternate(self, wanted: Iterable[Series]) -> None:
        """Times each series once a round, close in time to those that it is compared with."""
        sittings: dict[tuple[Layout, str] | None, list[Series]] = {}
        for series in dict.fromkeys(wanted):
            if self.can_run(series.layout) and self.has(series.library):
                # A GPU cannot hold all timers at once, and starting one takes seconds.
                sitting = (series.layout, series.setting) if series.layout.on_gpu else None
                sittings.setdefault(sitting, []).append(series)
        for together in sittings.values():
            with self.jccl.gpu_jobs:
                self._alternate(together)

    def _alternate(self, wanted: list[Series]) -> None:
        groups: dict[tuple[str, Layout], list[Series]] = {}
        for series in wanted:
            groups.setdefault((series.work, series.layout), []).append(series)
        for (work, layout), group in groups.items():
            with self.results.all_or_nothing():
                for number in self.rounds(f"{work}, {layout}"):
                    self._time(group[::-1] if number % 2 else group)

    def _time(self, group: list[Series]) -> None:
        turns = [(s, self.sizes(s.sizes or s.layout.usual_sizes)) for s in group]
        if all(series.library == "jccl" for series in group):
            # No turn needs a launch, so they can be as short as one size, and drift less.
            turns = [(series, (size,)) for series, chosen in turns for size in chosen]
            turns.sort(key=lambda turn: turn[1])
        for series, chosen in turns:
            if series not in self.failed:
                self._take_turn(series, chosen)

    def _take_turn(self, series: Series, sizes: tuple[int, ...]) -> None:
        """GPUs are often hired by the minute, so there one series' failure spares the others."""
        try:
            self.results.add(str(series), self.library(series.library).time(series, sizes))
        except JobError as error:
            if not series.layout.on_gpu:
                raise
            self.failed.add(series)
            self.results.samples.pop(str(series), None)
            self.results.skipped[str(series)] = str(error)

    def library(self, name: str) -> Library:
        return self.jccl if name == "jccl" else self.peers[name]

    def has(self, name: str) -> bool:
        try:
            if self.alone and name != "jccl":
                raise UnavailableError("--alone leaves it out")
            if name not in self.results.machine:
                self.results.machine[name] = self.library(name).version
        except UnavailableError as why:
            self.results.skipped[name] = str(why)
            return False
        return True
