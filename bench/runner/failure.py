"""What each library reports when a rank is killed, stops, or makes another call, and how soon."""

import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from statistics import median

from .drill import VICTIM, Drill, Drilled, Event
from .job import Answer
from .results import Results
from .score import Target, Verdict, digits
from .series import Layout, Series
from .session import Session
from .speed import all_reduce
from .table import Table

MEMORY = Layout(4, cores=2)
TCP = Layout(4, cores=2, tcp=True)
OTHERS = MEMORY.ranks - 1

OURS = (all_reduce("jccl", "", MEMORY), all_reduce("jccl", "", TCP))
OPEN_MPI = all_reduce("Open MPI", "", MEMORY)
ULFM = (all_reduce("Open MPI", "ULFM", MEMORY), all_reduce("Open MPI", "ULFM", TCP))
GLOO = all_reduce("Gloo", "", TCP)

# How long ranks loop before a signal. At first, four JVMs' compilers fill both cores.
LOOP_SECONDS = {"jccl": 3, "Open MPI": 0.25, "Gloo": 0.25}
PATIENCE_SECONDS = 4
MOST_ROUNDS = 4
QUOTE_LENGTH = 320
TARGETS = {"told": ("has its error", 100), "recovered": ("has finished its next all-reduce", 500)}


@dataclass(frozen=True)
class Fault:
    name: str
    title: str
    series: tuple[Series, ...]
    timeout_seconds: int = 0

    def key(self, series: Series) -> str:
        return f"{self.name}, {series}"


KILL = Fault("kill", "is killed", (*OURS, OPEN_MPI, *ULFM, GLOO))
FAULTS = (
    KILL,
    Fault("stop", "is stopped; time-outs are 2 s", (OURS[0], OPEN_MPI, ULFM[0], GLOO), 2),
    Fault("count", "passes half the count", (OURS[0], OPEN_MPI, GLOO)),
    Fault("op", "passes MAX for SUM", (OURS[0], OPEN_MPI, GLOO)),
)


def measure(session: Session) -> None:
    """Every drill has new processes, so no failure has ever run in them."""
    for number in session.rounds("failures", at_most=MOST_ROUNDS):
        for fault in FAULTS:
            for series in fault.series:
                has_target = fault == KILL and series in OURS
                if (number == 0 or has_target) and session.has(series.library):
                    _drill(session, fault, series)


def _drill(session: Session, fault: Fault, series: Series) -> None:
    library = session.library(series.library)
    assert isinstance(library, Drilled)
    launches = library.drill(series, [fault.name, str(VICTIM), str(fault.timeout_seconds)])
    with Drill(launches, series.layout.ranks) as drill:
        start, events = drill.run(fault.name, LOOP_SECONDS[series.library], PATIENCE_SECONDS)
    figures, quote = judge(start, events)
    session.results.add(fault.key(series), figures)
    session.results.quotes[fault.key(series)] = quote


def judge(start: float, events: list[Event]) -> tuple[Answer, str]:
    """Counts the other ranks that got to each stage, times the last, and quotes a report."""

    def of_others(what: str) -> list[Event]:
        return [event for event in events if event.what == what and event.rank != VICTIM]

    stages = {
        "told": of_others("failed"),
        "recovered": of_others("recovered"),
        "misled": [event for event in of_others("returned") if event.text == "wrong"],
        # What a launcher prints, or a library as it ends its process.
        "printed": [e for e in of_others("printed") if e.seconds > start and e.text.strip("- ")],
    }
    figures: Answer = {stage: len(reached) for stage, reached in stages.items()}
    for stage, reached in stages.items():
        if reached:
            figures[f"{stage}, ms"] = 1e3 * (max(event.seconds for event in reached) - start)
    figures["named"] = sum(_names_victim(event.text) for event in stages["told"])
    reports = stages["told"][:1] or stages["printed"]
    return figures, _shortened(" ".join(event.text for event in reports))


def _names_victim(text: str) -> bool:
    return bool(re.search(rf"\brank {VICTIM}\b", text))


def _shortened(text: str) -> str:
    text = " ".join(re.sub(r"\[/\S+\]", "", text).replace(platform.node(), "HOST").split())
    return text if len(text) <= QUOTE_LENGTH else text[:QUOTE_LENGTH] + "…"


def tables(results: Results) -> Iterator[Table]:
    for fault in FAULTS:
        rows = [
            [_label(series), *_cells(rounds)]
            for series in fault.series
            if (rounds := results.samples.get(fault.key(series)))
        ]
        quotes = [
            f"{_label(series)}: `{quote}`"
            for series in fault.series
            if (quote := results.quotes.get(fault.key(series)))
        ]
        if rows:
            yield Table(
                f"Rank {VICTIM} of {MEMORY} {fault.title}",
                [[f"the other {OTHERS}", "are told", f"of rank {VICTIM}", "go on"], *rows],
                list(_verdicts(results)) if fault == KILL else [],
                quotes,
            )


def _label(series: Series) -> str:
    return f"{series.label}, {'TCP' if series.layout.tcp else 'memory'}"


def _cells(rounds: dict[str, list[float]]) -> list[str]:
    def reached(stage: str) -> str:
        if not (times := rounds.get(f"{stage}, ms")):
            return ""
        worst = f" (worst of {len(times)}: {digits(max(times))})" if len(times) > 1 else ""
        return f"{min(rounds[stage]):.0f} in {digits(median(times))} ms{worst}"

    if misled := max(rounds["misled"]):
        told = f"no: {misled:.0f} get a wrong result"
    elif times := rounds.get("printed, ms"):
        told = f"no: a message after {digits(median(times))} ms"
    else:
        told = f"no: nothing within {PATIENCE_SECONDS} s"
    return [reached("told") or told, f"{min(rounds['named']):.0f}", reached("recovered") or "no"]


def _verdicts(results: Results) -> Iterator[Verdict]:
    """The worst round counts, and one in which a survivor never got there counts as endless."""
    for series in OURS:
        if rounds := results.samples.get(KILL.key(series)):
            for stage, (what, limit) in TARGETS.items():
                worst = max(rounds[f"{stage}, ms"]) if min(rounds[stage]) == OTHERS else inf
                what = f"{_label(series)}, until the last survivor {what}, at worst"
                yield Verdict(what, worst, " ms", Target("at most", limit))
