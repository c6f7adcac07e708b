"""What more ranks cost: bytes on the network, and each rank's sockets and memory."""

import os
from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

from . import score, sizes
from .cluster import Cluster
from .jccl import TRACK_MEMORY, VECTOR
from .job import Job
from .results import Results
from .score import Target, Verdict, digits
from .series import PAIR, Layout
from .session import Session
from .table import Table

TWO_HOSTS = Cluster(2)
TRAFFIC = {f"2 hosts of {each}": Layout(2 * each, cores=2, cluster=TWO_HOSTS) for each in (1, 2)}

RANK_COUNTS = (4, 16, 64, 256)
COSTS = {"sockets": "sockets", "memory": "MB"}

# From 16 to 256 ranks log n doubles, log n - 1 grows 2.3 times, and n itself 16 times.
LOGARITHMIC = Target("at most", 2.5)


def measure_bytes(session: Session) -> None:
    if not all(map(session.can_run, TRAFFIC.values())):
        return
    for _ in session.rounds("bytes on the network", at_most=1):
        for name, layout in TRAFFIC.items():
            timer = session.jccl.timer(layout)
            for size in session.sizes((sizes.MB, 16 * sizes.MB)):
                timer.ask(f"once {size}")  # It may connect.
                before = TWO_HOSTS.bytes_sent()
                timer.ask(f"once {size}")
                session.results.add(f"bytes, {name}", {str(size): TWO_HOSTS.bytes_sent() - before})


def bytes_tables(results: Results) -> Iterator[Table]:
    single, double = (results.by_size(f"bytes, {name}") for name in TRAFFIC)
    if single:
        rows = [
            [name, *(digits(median(rounds)) for rounds in counts.values())]
            for name, counts in zip(TRAFFIC, (single, double), strict=True)
        ]
        highest = max(score.ratio(double[size], single[size]) for size in single)
        yield Table(
            "Bytes that cross the network in an all-reduce",
            [["", *map(sizes.name, single)], *rows],
            [Verdict("2 ranks a host, against 1", highest, "x", Target("at most", 1.05))],
        )


def measure_many(session: Session) -> None:
    """Rank 0, on which a central design would pile its links, has a process to itself."""
    command = [*PAIR.confine(), *session.jccl.command("ManyRanks", VECTOR, TRACK_MEMORY)]
    environment = {**os.environ, "NCCL_SOCKET_IFNAME": "lo"}
    with TemporaryDirectory() as folder:
        pipe = f"{folder}/id"
        os.mkfifo(pipe)
        for _ in session.rounds("many ranks", at_most=1):
            for size in map(str, RANK_COUNTS):
                with (
                    Job("jccl", [([*command, size, "0", "1", pipe], environment)]) as first,
                    Job("jccl", [([*command, size, "1", size, pipe], environment)]) as others,
                ):
                    session.results.add(f"many, {size}, the others", others.finish())
                    session.results.add(f"many, {size}, rank 0", first.finish())


def many_tables(results: Results) -> Iterator[Table]:
    if f"many, {RANK_COUNTS[0]}, rank 0" not in results.samples:
        return

    def figures(who: str, key: str) -> dict[int, float]:
        return {size: max(results.samples[f"many, {size}, {who}"][key]) for size in RANK_COUNTS}

    rows = {
        "init, s": figures("the others", "init"),
        "first all-reduce, s": figures("the others", "all_reduce"),
    }
    verdicts = []
    for key, unit in COSTS.items():
        first, others = figures("rank 0", key), figures("the others", key)
        rows |= {f"{unit} of rank 0": first, f"{unit} of the others, mean": others}
        growth = max(first[256] / first[16], others[256] / others[16])
        verdicts.append(Verdict(f"growth of {key}, 16 to 256 ranks", growth, "x", LOGARITHMIC))
    yield Table(
        "Ranks that are each a host of their own",
        [
            ["ranks", *map(str, RANK_COUNTS)],
            *([name, *map(digits, row.values())] for name, row in rows.items()),
        ],
        verdicts,
    )
