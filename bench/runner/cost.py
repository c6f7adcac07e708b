"""What a change costs: this build of the library against another.

Two things move a time by more than the few percent that are sought. The machine drifts, so the
builds take short turns on the same threads. And no two JVMs compile alike, nor do two buffers lie
alike in the caches, so each round has new processes, and each bout in it new memory.
"""

from collections.abc import Iterator
from statistics import median

from . import network, sizes, speed
from .jccl import MEMORY
from .results import Results
from .score import Target, Verdict, digits
from .session import Session
from .table import Table

SERIES = (speed.PLAIN.ours, speed.ALLOCATE.ours, network.TCP.ours)
TARGET = Target("under", 1.05)


def measure(session: Session) -> None:
    if not session.other_build:
        return
    for _ in session.rounds("this build against the other"):
        for layout in dict.fromkeys(series.layout for series in SERIES):
            with session.jccl.duel(layout, session.other_build) as duel:
                for series in (series for series in SERIES if series.layout == layout):
                    for size in session.sizes(sizes.HOST):
                        for _ in range(_bouts(size)):
                            for key, value in duel.ask(f"{MEMORY[series.mode]} {size}").items():
                                session.results.add(f"cost, {key}, {series}", {str(size): value})


def _bouts(size: int) -> int:
    """Large buffers take long to fill, and lie all over the caches anyway."""
    return 5 if size <= sizes.MB else 1


def tables(results: Results) -> Iterator[Table]:
    for series in SERIES:
        if bouts := results.by_size(f"cost, ratio, {series}"):
            rows = [["µs a call", *map(sizes.name, bouts)]]
            for build in ("this", "other"):
                times = results.by_size(f"cost, {build}, {series}").values()
                rows.append([f"{build} build", *(digits(median(each)) for each in times)])
            ratios = {size: median(each) for size, each in bouts.items()}
            rows.append(["time ratio", *(f"{ratio:.2f}x" for ratio in ratios.values())])
            rows.append(["middle half of the bouts", *map(_middle_half, bouts.values())])
            highest = max(ratios, key=ratios.__getitem__)
            what = f"highest time ratio, at {sizes.name(highest)}"
            verdict = Verdict(what, ratios[highest], "x", TARGET)
            yield Table(f"{series}, against another build", rows, [verdict])


def _middle_half(ratios: list[float]) -> str:
    ordered, quarter = sorted(ratios), len(ratios) // 4
    return f"{ordered[quarter]:.2f} to {ordered[-1 - quarter]:.2f}"
