"""The claims that need no peer: types and ops, garbage, memory, start-up and waiting."""

import os
import time
from collections.abc import Iterator
from statistics import median

from . import job, score, sizes, speed
from .jccl import COMMAND, TRACK_MEMORY, VECTOR
from .results import Results
from .score import Target, Verdict, digits
from .series import PAIR, Series
from .session import Session
from .table import Table

TYPES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3", "float8_e5m2"),
)
OPS = ("sum", "prod", "max", "min", "avg", "pre_mul_sum")
TYPE_MODES = ("plain", "allocate")

# These cases are long, and their margins wide.
FEW_ROUNDS = 3
SHORT_BATCH_MILLIS = 3


def measure_types(session: Session) -> None:
    """float32 sum is timed again beside each type, so that drift cancels."""
    chosen = session.sizes((sizes.MB, 16 * sizes.MB))
    for _ in session.rounds("types and ops", at_most=FEW_ROUNDS):
        for mode in TYPE_MODES:
            series = speed.all_reduce("jccl", mode)
            for type_ in TYPES:
                for key, what in {
                    "reference": "float32 sum",
                    **{o: f"{type_} {o}" for o in OPS},
                }.items():
                    times = session.jccl.measure("time", series, chosen, what, SHORT_BATCH_MILLIS)
                    session.results.add(f"types, {mode}, {type_}, {key}", times)


def is_excepted(type_: str, op: str) -> bool:
    """8-bit floats, and the products of 64-bit elements."""
    return type_.startswith("float8") or (type_.endswith("64") and op == "prod")


def fastest(results: Results, what: str, size: int) -> float:
    """The best round, since a spell of far placement slows one op eightfold and spares the next."""
    return min(results.by_size(f"types, {what}")[size])


def types_tables(results: Results) -> Iterator[Table]:
    for mode in TYPE_MODES:
        for size in results.by_size(f"types, {mode}, float32, sum"):
            shares = {
                (type_, op): fastest(results, f"{mode}, {type_}, reference", size)
                / fastest(results, f"{mode}, {type_}, {op}", size)
                for type_ in TYPES
                for op in OPS
            }
            rows = [[t, *(f"{shares[t, op]:.2f}" for op in OPS)] for t in TYPES]
            slowest = min((key for key in shares if not is_excepted(*key)), key=shares.__getitem__)
            what = f"slowest but for 8-bit floats and 64-bit products: {' '.join(slowest)}"
            yield Table(
                f"jccl {mode}, {sizes.name(size)}: bytes a second, relative to float32 sum",
                [["", *OPS], *rows],
                [Verdict(what, shares[slowest], "x", Target("at least", 0.5))],
            )


GARBAGE_SERIES = [
    Series("jccl", mode, collective, PAIR)
    for collective in ("all_reduce", *speed.OTHER_COLLECTIVES)
    for mode in ("plain", "allocate", "float[]")
]


def measure_garbage(session: Session) -> None:
    chosen = session.sizes(sizes.HOST[:-1])
    for _ in session.rounds("garbage", at_most=1):
        for series in GARBAGE_SERIES:
            answer = session.jccl.measure(
                "garbage", series, chosen, batch_millis=SHORT_BATCH_MILLIS
            )
            session.results.add(f"garbage, {series}", answer)


def garbage_tables(results: Results) -> Iterator[Table]:
    measured = {
        f"{series.collective}, {series.mode}, {sizes.name(size)}": max(rounds)
        for series in GARBAGE_SERIES
        for size, rounds in results.by_size(f"garbage, {series}").items()
    }
    if measured:
        rows = [[call, digits(garbage)] for call, garbage in measured.items() if garbage]
        what = f"most, of {len(measured)} collectives, buffers and sizes"
        yield Table(
            "Bytes allocated by a warm blocking call",
            [["call", "bytes"], *rows] if rows else [],
            [Verdict(what, max(measured.values()), " B", Target("at most", 0))],
        )


def measure_memory(session: Session) -> None:
    jccl = session.jccl
    command = jccl.command("Footprint", VECTOR, TRACK_MEMORY)
    for _ in session.rounds("memory", at_most=1):
        launches = jccl.ranks(PAIR, [*command, str(sizes.HOST[-1])])
        session.results.add("memory", job.run("jccl", launches))


def memory_tables(results: Results) -> Iterator[Table]:
    if measured := results.samples.get("memory"):
        parts = {part: max(rounds) for part, rounds in measured.items()}
        yield Table(
            f"The library's own memory, at its peak in collectives on {sizes.name(sizes.HOST[-1])}",
            [["", *parts], ["MB", *map(digits, parts.values())]],
            [Verdict("in all, a rank", sum(parts.values()), " MB", Target("under", 32))],
        )


def measure_launch(session: Session) -> None:
    """Through bin/jccl, as a user would launch: its own start-up counts."""
    job.output([COMMAND, "classpath"])  # It builds on first use, which does not count.
    rank = session.jccl.command("FirstResult", VECTOR)
    command = [*PAIR.confine(), COMMAND, "run", "-n", "2", *rank]
    for _ in session.rounds("launch"):
        start = time.time()
        clock = job.run("jccl", [(command, os.environ)])["clock"] / 1000
        session.results.add("launch", {"seconds": clock - start})


def launch_tables(results: Results) -> Iterator[Table]:
    if measured := results.samples.get("launch"):
        seconds = median(measured["seconds"])
        verdict = Verdict("to the first result", seconds, " s", Target("at most", 1.5))
        yield Table("Launch of 2 processes by jccl run", verdicts=[verdict])


def measure_early(session: Session) -> None:
    jccl = session.jccl
    for _ in session.rounds("early calls", at_most=FEW_ROUNDS):
        for name, flags in {"vector": [VECTOR], "scalar": []}.items():
            launches = jccl.ranks(PAIR, jccl.command("EarlyCalls", *flags))
            session.results.add(f"early, {name}", job.run("jccl", launches))


def early_tables(results: Results) -> Iterator[Table]:
    if vector := results.samples.get("early, vector"):
        scalar = results.samples["early, scalar"]
        calls = {"first": "first call", "later": "slowest later call"}
        yield Table(
            "Early calls of 1 MB in a new JVM, with and without the vector module",
            [
                ["ms", *calls.values()],
                ["with", *(digits(median(vector[key])) for key in calls)],
                ["without", *(digits(median(scalar[key])) for key in calls)],
            ],
            [
                Verdict(
                    f"time ratio, {call}",
                    score.ratio(vector[key], scalar[key]),
                    "x",
                    Target("at most", 10),
                )
                for key, call in calls.items()
            ],
        )


def measure_late(session: Session) -> None:
    for _ in session.rounds("a late rank", at_most=1):
        session.results.add("late", session.jccl.timer(PAIR).ask("late 3"))


def late_tables(results: Results) -> Iterator[Table]:
    if measured := results.samples.get("late"):
        verdict = Verdict("share of one core", max(measured["percent"]), "%")
        yield Table("A rank that waits 3 s for a late one", verdicts=[verdict])
