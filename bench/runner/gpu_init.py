"""The time and the GPU memory that the start of 2 ranks takes, beside NCCL's."""

from collections.abc import Iterator
from statistics import median

from . import job, score
from .nccl import Nccl
from .results import Results
from .score import Target, Verdict, digits
from .series import Layout
from .session import Session
from .table import Table

LAYOUT = Layout(2)
OURS, THEIRS = (f"{library}, init, {LAYOUT}" for library in ("jccl", "NCCL"))
COLUMNS = {"init": "init, ms", "result": "with a first call, ms", "memory": "GPU MB a rank"}


def measure(session: Session) -> None:
    if not session.can_run(LAYOUT):
        return
    launches = {OURS: session.jccl.gpu_init()}
    job.run(OURS, [launches[OURS]])  # Fills the cache of kernels.
    nccl = session.peers["NCCL"]
    if isinstance(nccl, Nccl) and session.has("NCCL"):
        launches[THEIRS] = nccl.init()
    for number in session.rounds(f"init, {LAYOUT}"):
        for name in sorted(launches, reverse=number % 2 == 1):
            session.results.add(name, job.run(name, [launches[name]], LAYOUT.patience))


def tables(results: Results) -> Iterator[Table]:
    ours, theirs = results.samples.get(OURS), results.samples.get(THEIRS)
    if not ours:
        return
    rows = [["", *COLUMNS.values()]]
    for library, measured in (("jccl", ours), ("NCCL", theirs)):
        if measured:
            rows.append([library, *(digits(median(measured[key])) for key in COLUMNS)])
    verdicts = [Verdict("GPU memory a rank", max(ours["memory"]), " MB", Target("under", 128))]
    if theirs:
        shares = {"memory": "GPU memory", "init": "time", "result": "time with a first call"}
        verdicts += [
            Verdict(
                f"{what}, over NCCL's", score.ratio(ours[key], theirs[key]), "x", Target("under", 1)
            )
            for key, what in shares.items()
        ]
    yield Table(f"Init of {LAYOUT}", rows, verdicts)
