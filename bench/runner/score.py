"""The arithmetic of ratios and verdicts."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

Rounds = Sequence[float]

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


def ratio(numerator: Rounds, denominator: Rounds) -> float:
    """The median of the rounds' ratios: a machine's speed drifts, but little within a round."""
    return median(a / b for a, b in zip(numerator, denominator, strict=True))


def speedup(ours: Rounds, peers: Sequence[Rounds]) -> float:
    """How many times faster we are than the peer with the lowest median time."""
    return ratio(min(peers, key=median), ours)


def slowdown(ours: Rounds, peers: Sequence[Rounds]) -> float:
    return ratio(ours, min(peers, key=median))


def digits(value: float) -> str:
    """At least three significant digits, and never an exponent."""
    if value == 0 or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.{2 if abs(value) >= 1 else 3}f}"


@dataclass(frozen=True)
class Target:
    relation: Literal["at least", "at most", "under"]
    limit: float


@dataclass(frozen=True)
class Verdict:
    """A figure, and the target that it is held to, if any."""

    what: str
    value: float
    unit: str
    target: Target | None = None
    unmeasured: tuple[str, ...] = ()  # Rivals that might have lowered the figure.

    def cells(self) -> list[str]:
        measured = digits(self.value) + self.unit
        if self.target is None:
            return [self.what, measured, "", ""]
        relation, limit = self.target.relation, self.target.limit
        if not _RELATIONS[relation](self.value, limit):
            outcome = "MISSED"
        elif self.unmeasured:
            outcome = f"unknown without {' and '.join(self.unmeasured)}"
        else:
            outcome = "met"
        return [self.what, measured, f"{relation} {limit:g}{self.unit}", outcome]
