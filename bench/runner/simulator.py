"""jccl perf --simulate, held against the times measured on the shaped links."""

import json
from collections.abc import Iterator
from statistics import median

from . import job, sizes
from .jccl import COMMAND
from .network import SHAPED, STREAM
from .results import Results
from .score import Target, Verdict, digits
from .session import Session
from .table import Table

SERIES = (SHAPED, STREAM)


def measure(session: Session) -> None:
    """The simulator is told only what a plain stream shows of the links."""
    stream = session.results.by_size(str(STREAM))
    if not stream:
        return
    small, large = min(stream), max(stream)
    cluster = [
        *("--hosts", SHAPED.layout.ranks),
        *("--bandwidth", 8 * large / median(stream[large]) / 1000),
        *("--latency", median(stream[small]) / 2),
    ]
    for size in session.results.by_size(str(SHAPED)):
        command = [COMMAND, "perf", "all_reduce", "--simulate", "--json", "-b", size, "-e", size]
        [prediction] = json.loads(job.output([*command, *cluster]))["results"]
        session.results.add("predicted", {str(size): prediction["time_us"]})


def tables(results: Results) -> Iterator[Table]:
    if predicted := results.by_size("predicted"):
        measured = {size: median(times) for size, times in results.by_size(str(SHAPED)).items()}
        errors = {size: 100 * (predicted[size][0] / time - 1) for size, time in measured.items()}
        rows = [
            ["µs a call", *map(sizes.name, measured)],
            ["measured", *map(digits, measured.values())],
            ["predicted", *(digits(predicted[size][0]) for size in measured)],
            ["error", *(f"{error:+.1f}%" for error in errors.values())],
        ]
        # The links bound large calls. Small ones also wait for a core, since ranks share those.
        ranges = ([s for s in errors if s >= sizes.MB], [s for s in errors if s < sizes.MB])
        verdicts = [
            Verdict(
                f"greatest error, {sizes.span(judged)}",
                max(abs(errors[size]) for size in judged),
                "%",
                Target("at most", 20),
            )
            for judged in filter(None, ranges)
        ]
        yield Table(f"The simulator, all_reduce, {SHAPED.layout}", rows, verdicts)
