"""The cases that run.py offers, in the order in which they are shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from . import claims, cost, failure, gpu, gpu_init, network, scale, simulator, spark, speed
from .comparison import Comparison
from .page import Section
from .results import Results
from .series import Series
from .session import Session
from .table import Table


@dataclass(frozen=True)
class Case:
    summary: str
    tables: Callable[[Results], Iterable[Table]]
    series: Sequence[Series] = ()  # Measured in alternation with all other cases' ones.
    measure: Callable[[Session], None] | None = None  # Anything else, on 2 cores.

    def latest_tables(self, runs: Sequence[Results]) -> list[Table]:
        """Cases share series, so a run of another case may hold a part of this one."""

        def coverage(run: Results) -> tuple[bool, int]:
            return any(self.tables(run)), sum(str(series) in run.samples for series in self.series)

        return list(self.tables(max(reversed(runs), key=coverage)))


def _series_of(*groups: Iterable[Comparison]) -> list[Series]:
    return [series for group in groups for comparison in group for series in comparison.series]


def _comparing(summary: str, *comparisons: Comparison) -> Case:
    def tables(results: Results) -> Iterator[Table]:
        return filter(None, (comparison.table(results) for comparison in comparisons))

    return Case(summary, tables, _series_of(comparisons))


def _gpu_all_reduce(summary: str, element: str) -> Case:
    by_stream = gpu.ALL_REDUCE[element]
    return Case(summary, partial(gpu.all_reduce_tables, by_stream), _series_of(*by_stream.values()))


def _on_gpu_threads(summary: str, threads: gpu.OnThreads) -> Case:
    return Case(summary, threads.tables, _series_of(threads.comparisons))


CASES = {
    "plain": _comparing("all-reduce, 2 processes, plain segments", speed.PLAIN),
    "allocate": _comparing("the same on buffers from allocate", speed.ALLOCATE),
    "array": Case(
        "the same on float[], against plain segments", speed.array_tables, speed.ARRAY.series
    ),
    **{
        collective: _comparing("2 processes, plain and allocate", plain, allocate)
        for collective, plain, allocate in zip(
            speed.OTHER_COLLECTIVES, *speed.OTHERS.values(), strict=True
        )
    },
    "others": Case(
        "those four collectives, and their mean",
        speed.others_means,
        _series_of(*speed.OTHERS.values()),
    ),
    "eight": _comparing("all-reduce, 8 processes on 16 cores, allocate", speed.EIGHT),
    "gpu": _gpu_all_reduce("all-reduce, 2, 4 and 8 threads on one GPU", "float32"),
    "gpu_bfloat16": _gpu_all_reduce("the same in bfloat16", "bfloat16"),
    "gpu_ring": _on_gpu_threads("the same with NCCL_ALGO=Ring on both sides", gpu.RING),
    **{f"gpu_{other.collective}": _on_gpu_threads(gpu.ALL_THREADS, other) for other in gpu.OTHERS},
    "gpu_processes": _comparing("all-reduce, 2 processes that share a GPU", gpu.PROCESSES),
    "gpu_tcp": _comparing("the same, joined by TCP on loopback", gpu.TCP),
    "gpu_init": Case("time and GPU memory of an init", gpu_init.tables, measure=gpu_init.measure),
    "crowded": _comparing("all-reduce, 8 processes on 2 cores", speed.CROWDED),
    "tcp": _comparing("all-reduce, 2 processes, TCP on loopback", network.TCP),
    "shaped": Case(
        "4 hosts at 1 Gbit/s, with compression too", network.shaped_tables, network.SHAPED_SERIES
    ),
    "simulator": Case(
        "predicted times on those links", simulator.tables, simulator.SERIES, simulator.measure
    ),
    "delayed": _comparing("8 hosts with 1 ms of delay, 8 B", network.DELAYED),
    "choice": Case(
        "the tuned choice, against each algorithm", network.choice_tables, network.CHOICE.series
    ),
    "deterministic": Case(
        "the cost of JCCL_DETERMINISTIC=1",
        network.deterministic_tables,
        network.DETERMINISTIC.series,
    ),
    "bytes": Case("traffic of 2 hosts of 2 ranks", scale.bytes_tables, measure=scale.measure_bytes),
    "many": Case(
        "up to 256 ranks: init, sockets, memory", scale.many_tables, measure=scale.measure_many
    ),
    "types": Case("every type and op", claims.types_tables, measure=claims.measure_types),
    "garbage": Case("allocation by a call", claims.garbage_tables, measure=claims.measure_garbage),
    "memory": Case("the library's memory", claims.memory_tables, measure=claims.measure_memory),
    "launch": Case("time to a first result", claims.launch_tables, measure=claims.measure_launch),
    "early": Case("calls in a cold JVM", claims.early_tables, measure=claims.measure_early),
    "late": Case("CPU used while waiting", claims.late_tables, measure=claims.measure_late),
    "failure": Case(
        "a rank is killed, stops, or makes another call", failure.tables, measure=failure.measure
    ),
    "spark": Case("2 executors, against treeAggregate", spark.tables, measure=spark.measure),
    "cost": Case("this build against another: --against", cost.tables, measure=cost.measure),
}


def tables(*runs: Results) -> list[Table]:
    """Of one machine's runs, oldest first. Each case is whole from the last run that has it."""
    return [table for case in CASES.values() for table in case.latest_tables(runs)]


def section(*runs: Results) -> Section:
    shown = Section(
        tables={table.title: table.markdown() for table in tables(*runs)},
        skipped={what: why for run in runs for what, why in run.skipped.items()},
    )
    shown.note(fact for run in runs for fact in run.machine.items())
    return shown
