"""The speed targets across a network: float32 all-reduce on TCP links."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from . import score, sizes
from .cluster import Cluster
from .comparison import Comparison
from .results import Results
from .score import Target, Verdict, digits
from .series import Layout
from .speed import all_reduce
from .table import Table

ALGORITHMS = ("Ring", "Tree", "Doubling", "Halving", "Star")

_LOOPBACK = Layout(2, cores=2, tcp=True)
TCP = Comparison(
    all_reduce("jccl", "plain", _LOOPBACK),
    (all_reduce("Open MPI", "", _LOOPBACK), all_reduce("Gloo", "", _LOOPBACK)),
    mean=1,
    worst=1.5,
    worst_from=16 * sizes.MB,
)

_FAR = Layout(8, cores=2, cluster=Cluster(8, delay_micros=1000))
DELAYED = Comparison(
    replace(all_reduce("jccl", "plain", _FAR), sizes=(8,)),
    (replace(all_reduce("Open MPI", "", _FAR), sizes=(8,)),),
    mean=1,
)

_TUNED = replace(all_reduce("jccl", "plain", Layout(4, cores=2, cluster=Cluster(4))), tuned=True)
CHOICE = Comparison(_TUNED, tuple(replace(_TUNED, setting=f"NCCL_ALGO={a}") for a in ALGORITHMS))
DETERMINISTIC = Comparison(
    replace(_TUNED, setting="JCCL_DETERMINISTIC=1", sizes=sizes.HOST[:-1]), (_TUNED,)
)

_SLOW = Layout(4, cores=2, cluster=Cluster(4, megabits=1000))
_LARGE = 64 * sizes.MB
# The smaller sizes are for the simulator.
SHAPED = replace(all_reduce("jccl", "plain", _SLOW), sizes=(*sizes.HOST[:-1], _LARGE))
STREAM = replace(all_reduce("TCP stream", "", _SLOW), sizes=(sizes.HOST[0], _LARGE))
COMPRESSED = replace(SHAPED, setting="JCCL_COMPRESSION=bf16", sizes=(_LARGE,))
SHAPED_SERIES = (SHAPED, STREAM, COMPRESSED)


def choice_tables(results: Results) -> Iterator[Table]:
    if table := CHOICE.time_ratio_table(results, limit=1.1):
        yield table


def deterministic_tables(results: Results) -> Iterator[Table]:
    if table := DETERMINISTIC.time_ratio_table(results, limit=None):
        yield table


def shaped_tables(results: Results) -> Iterator[Table]:
    measured = [results.by_size(str(series)) for series in SHAPED_SERIES]
    if not all(measured):
        return
    size = max(measured[0])
    plain, stream, compressed = (times[size] for times in measured)
    # Each link carries this multiple of the message, so its bytes a second are the bus bandwidth.
    load = 2 * (_SLOW.ranks - 1) / _SLOW.ranks
    rows = [
        [series.label, digits(median(times) / 1e3), digits(factor * size / median(times))]
        for series, times, factor in zip(
            SHAPED_SERIES, (plain, stream, compressed), (load, 1, load), strict=True
        )
    ]
    share = 100 * load * score.ratio(stream, plain)
    gain = load * score.ratio(stream, compressed)
    yield Table(
        f"all_reduce of {sizes.name(size)}, {_SLOW}",
        [["", "ms", "bus bandwidth, 10⁶ B/s"], *rows],
        [
            Verdict("bus bandwidth, of one stream's", share, "%", Target("at least", 90)),
            Verdict("the same with compression", gain, "x", Target("at least", 1.8)),
        ],
    )
