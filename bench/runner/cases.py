"""The cases that run.py offers, in the order in which they are shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from . import claims, speed
from .comparison import Comparison
from .results import Results
from .series import Series
from .session import Session
from .table import Table, grid


@dataclass(frozen=True)
class Case:
    summary: str
    tables: Callable[[Results], Iterable[Table]]
    comparisons: Sequence[Comparison] = ()  # Measured in alternation with all other cases' ones.
    measure: Callable[[Session], None] | None = None  # Anything else, on 2 processes.

    @property
    def series(self) -> list[Series]:
        return [series for comparison in self.comparisons for series in comparison.series]


def _comparing(summary: str, *comparisons: Comparison) -> Case:
    def tables(results: Results) -> Iterator[Table]:
        return filter(None, (comparison.table(results) for comparison in comparisons))

    return Case(summary, tables, comparisons)


CASES = {
    "plain": _comparing("all-reduce, 2 processes, plain segments", speed.PLAIN),
    "allocate": _comparing("the same on buffers from allocate", speed.ALLOCATE),
    "array": Case("the same on float[], against plain segments", speed.array_tables, [speed.ARRAY]),
    **{
        collective: _comparing("2 processes, plain and allocate", plain, allocate)
        for collective, plain, allocate in zip(
            speed.OTHER_COLLECTIVES, *speed.OTHERS.values(), strict=True
        )
    },
    "others": Case(
        "those four collectives, and their mean",
        speed.others_means,
        [comparison for comparisons in speed.OTHERS.values() for comparison in comparisons],
    ),
    "eight": _comparing("all-reduce, 8 processes on 16 cores, allocate", speed.EIGHT),
    "gpu": Case(
        "all-reduce, 2, 4 and 8 threads on one GPU",
        speed.gpu_tables,
        [comparison for comparisons in speed.GPU.values() for comparison in comparisons],
    ),
    "crowded": _comparing("all-reduce, 8 processes on 2 cores", speed.CROWDED),
    "types": Case("every type and op", claims.types_tables, measure=claims.measure_types),
    "garbage": Case("allocation by a call", claims.garbage_tables, measure=claims.measure_garbage),
    "memory": Case("the library's memory", claims.memory_tables, measure=claims.measure_memory),
    "launch": Case("time to a first result", claims.launch_tables, measure=claims.measure_launch),
    "early": Case("calls in a cold JVM", claims.early_tables, measure=claims.measure_early),
    "late": Case("CPU used while waiting", claims.late_tables, measure=claims.measure_late),
}


def tables(results: Results) -> list[Table]:
    return [table for case in CASES.values() for table in case.tables(results)]


def summary(results: Results) -> str:
    """The machine, every verdict that has a target, and what was skipped."""
    parts = ["\n".join(f"- {name}: {value}" for name, value in results.machine.items())]
    verdicts = [
        [f"{table.title}: {verdict.what}", *verdict.cells()[1:]]
        for table in tables(results)
        for verdict in table.verdicts
        if verdict.target
    ]
    if verdicts:
        parts.append(grid([["", "measured", "target", ""], *verdicts]))
    parts += [f"Skipped {what}: {why}." for what, why in results.skipped.items()]
    return "\n\n".join(parts)
