"""The speed targets on one GPU, beside NCCL."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean, median

from . import score, sizes
from .comparison import Comparison
from .results import Results
from .score import Target, Verdict, digits
from .series import Layout, Series
from .speed import joint_mean
from .table import Table

STREAMS = ("private stream", "exposed stream")
THREADS = (2, 4, 8)
ALL_THREADS = "2, 4 and 8 threads on one GPU"


def against_nccl(ours: Series, modes: tuple[str, ...] = ("plain", "window")) -> Comparison:
    return Comparison(ours, tuple(replace(ours, library="NCCL", mode=mode) for mode in modes))


def _all_reduce(stream: str, ranks: int, element: str) -> Comparison:
    ours = Series("jccl", stream, "all_reduce", Layout(ranks), element=element)
    copy = replace(ours, library="NCCL", mode="copy", sizes=sizes.GPU[-1:])
    return replace(against_nccl(ours), beside=(copy,), worst=1.5 if ranks == 2 else None)


# For each type and kind of stream, a comparison for each number of threads.
ALL_REDUCE = {
    element: {
        stream: [_all_reduce(stream, ranks, element) for ranks in THREADS] for stream in STREAMS
    }
    for element in ("float32", "bfloat16")
}


def all_reduce_tables(
    by_stream: Mapping[str, Sequence[Comparison]], results: Results
) -> Iterator[Table]:
    for stream, comparisons in by_stream.items():
        for comparison in comparisons:
            if table := replace(comparison, beside=()).table(results):
                _add_floor(table, comparison, results)
                yield table
        title = f"jccl {stream}, {comparisons[0].ours.work}, {ALL_THREADS}"
        yield from joint_mean(title, comparisons, 2, results)


def _add_floor(table: Table, comparison: Comparison, results: Results) -> None:
    """Every rank's input is read and its output written: the traffic of one copy a rank."""
    size, ranks = sizes.GPU[-1], comparison.ours.layout.ranks
    if copies := results.by_size(str(comparison.beside[0])).get(size):
        floor = [ranks * copy for copy in copies]
        share = 100 * score.ratio(floor, results.by_size(str(comparison.ours))[size])
        what = f"memory-bandwidth floor at {sizes.name(size)}"
        copy_rate = f"a copy reads and writes {2 * size / median(copies) / 1e3:,.0f} GB/s"
        table.verdicts.append(Verdict(f"{what} ({copy_rate})", median(floor), " µs"))
        table.verdicts.append(
            Verdict(
                f"share of the {what}", share, "%", Target("at least", 85) if ranks == 2 else None
            )
        )


@dataclass(frozen=True)
class OnThreads:
    """One collective on both kinds of stream, judged over all numbers of threads."""

    collective: str
    mean: float
    worst: float | None = None
    setting: str = ""
    modes: tuple[str, ...] = ("plain", "window")

    def comparison(self, stream: str, ranks: int) -> Comparison:
        ours = Series("jccl", stream, self.collective, Layout(ranks), self.setting)
        return against_nccl(ours, self.modes)

    @property
    def comparisons(self) -> list[Comparison]:
        return [self.comparison(stream, ranks) for ranks in THREADS for stream in STREAMS]

    def tables(self, results: Results) -> Iterator[Table]:
        measured = [times for c in self.comparisons if (times := results.by_size(str(c.ours)))]
        if measured:
            rows = [["µs a call", *map(sizes.name, measured[0])]]
            rows += [row for ranks in THREADS for row in self._rows(ranks, results)]
            verdicts = [v for stream in STREAMS for v in self._verdicts(stream, results)]
            title = ", ".join(filter(None, (self.collective, self.setting, ALL_THREADS)))
            yield Table(title, rows, verdicts)

    def _rows(self, ranks: int, results: Results) -> Iterator[list[str]]:
        both = [self.comparison(stream, ranks) for stream in STREAMS]
        for series in (*(comparison.ours for comparison in both), *both[0].rivals):
            if times := results.by_size(str(series)):
                label = f"{ranks} threads: {series.library} {series.mode}"
                yield [label, *(digits(median(rounds)) for rounds in times.values())]
        for comparison in both:
            if speedups := comparison.speedups(results):
                label = f"{ranks} threads: speed-up, {comparison.ours.mode}"
                yield [label, *(f"{digits(value)}x" for value in speedups.values())]

    def _verdicts(self, stream: str, results: Results) -> Iterator[Verdict]:
        speedups: dict[tuple[int, int], float] = {}
        absent: list[str] = []
        for ranks in THREADS:
            comparison = self.comparison(stream, ranks)
            by_size = comparison.speedups(results)
            speedups |= {(ranks, size): value for size, value in by_size.items()}
            absent += comparison.unmeasured(results) if by_size else [f"{ranks} threads"]
        if not speedups:
            return
        unmeasured = tuple(dict.fromkeys(absent))
        mean = geometric_mean(speedups.values())
        yield Verdict(f"{stream}, mean", mean, "x", Target("at least", self.mean), unmeasured)
        ranks, size = min(speedups, key=speedups.__getitem__)
        what = f"{stream}, lowest, at {sizes.name(size)} on {ranks} threads"
        target = None if self.worst is None else Target("at least", self.worst)
        yield Verdict(what, speedups[ranks, size], "x", target, unmeasured)


OTHERS = [
    OnThreads(collective, mean=1.5, worst=1)
    for collective in ("broadcast", "all_gather", "reduce_scatter", "alltoall", "sendrecv")
]

# NCCL's kernels for windows are no ring.
RING = OnThreads("all_reduce", mean=1, setting="NCCL_ALGO=Ring", modes=("plain",))

_PROCESSES = Series("jccl", "exposed stream", "all_reduce", Layout(2, processes=True))
PROCESSES = replace(against_nccl(replace(_PROCESSES, sizes=sizes.GPU[:-1])), mean=10, worst=10)
TCP = replace(
    against_nccl(
        replace(_PROCESSES, layout=Layout(2, processes=True, tcp=True)), ("plain", "4 sockets")
    ),
    mean=1,
)
