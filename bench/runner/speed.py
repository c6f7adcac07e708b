"""The speed targets: float32 collectives beside the peers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

from . import sizes
from .comparison import Comparison
from .results import Results
from .score import Target, Verdict
from .series import PAIR, Layout, Series
from .table import Table


def all_reduce(library: str, mode: str = "", layout: Layout = PAIR) -> Series:
    return Series(library, mode, "all_reduce", layout)


def against_mpi(collective: str, mode: str, mean: float) -> Comparison:
    rivals = tuple(Series(library, "", collective, PAIR) for library in ("Open MPI", "MPICH"))
    gloo = (all_reduce("Gloo"),) if collective == "all_reduce" else ()
    return Comparison(Series("jccl", mode, collective, PAIR), rivals, gloo, mean)


def against_open_mpi(mode: str, layout: Layout, mean: float | None) -> Comparison:
    rival = all_reduce("Open MPI", "", layout)
    return Comparison(all_reduce("jccl", mode, layout), (rival,), mean=mean)


PLAIN = replace(against_mpi("all_reduce", "plain", mean=1.25), worst=0.9)
ALLOCATE = replace(
    against_mpi("all_reduce", "allocate", mean=3),
    worst=2,
    mean_from=32 * sizes.KB,
    worst_from=32 * sizes.KB,
)
ARRAY = Comparison(all_reduce("jccl", "float[]"), (PLAIN.ours,))
OTHER_COLLECTIVES = ("broadcast", "all_gather", "reduce_scatter", "alltoall")
OTHERS = {
    mode: [against_mpi(collective, mode, mean) for collective in OTHER_COLLECTIVES]
    for mode, mean in (("plain", 1), ("allocate", 2))
}
EIGHT = against_open_mpi("allocate", Layout(8, cores=16), mean=2)
CROWDED = against_open_mpi("plain", Layout(8, cores=2), mean=None)


def array_tables(results: Results) -> Iterator[Table]:
    if table := ARRAY.time_ratio_table(results, limit=1.3):
        yield table


def others_means(results: Results) -> Iterator[Table]:
    for mode, comparisons in OTHERS.items():
        title = f"jccl {mode}, {', '.join(OTHER_COLLECTIVES)}"
        yield from joint_mean(title, comparisons, comparisons[0].mean or 0, results)


def joint_mean(
    title: str, comparisons: Sequence[Comparison], target: float, results: Results
) -> Iterator[Table]:
    each = [comparison.speedups(results) for comparison in comparisons]
    if all(each):
        mean = geometric_mean(value for speedups in each for value in speedups.values())
        absent = tuple(sorted({name for c in comparisons for name in c.unmeasured(results)}))
        verdict = Verdict("mean speed-up", mean, "x", Target("at least", target), absent)
        yield Table(title, verdicts=[verdict])
