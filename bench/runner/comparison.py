"""jccl's times at each size, beside those of its rivals."""

from dataclasses import dataclass
from statistics import geometric_mean, median

from . import score, sizes
from .results import Results
from .score import Target, Verdict, digits
from .series import Series
from .table import Table


@dataclass(frozen=True)
class Comparison:
    ours: Series
    rivals: tuple[Series, ...]
    beside: tuple[Series, ...] = ()  # Shown, but not compared with.
    mean: float | None = None  # The target for the geometric mean of the speed-ups.
    worst: float | None = None  # The target for the lowest.
    smallest: int = 0  # The targets hold from this size up.

    @property
    def series(self) -> tuple[Series, ...]:
        return (self.ours, *self.rivals, *self.beside)

    def speedups(self, results: Results) -> dict[int, float]:
        """Empty unless jccl and at least one rival were measured."""
        rivals = [times for rival in self.rivals if (times := results.by_size(str(rival)))]
        return {
            size: score.speedup(rounds, [times[size] for times in rivals])
            for size, rounds in results.by_size(str(self.ours)).items()
            if rivals
        }

    def table(self, results: Results) -> Table | None:
        ours = results.by_size(str(self.ours))
        if not ours:
            return None
        rows = [["µs a call", *map(sizes.name, ours)]]
        for series in self.series:
            if times := results.by_size(str(series)):
                rows.append([series.label, *(digits(median(times[size])) for size in ours)])
        if speedups := self.speedups(results):
            rows.append(["speed-up", *(f"{digits(value)}x" for value in speedups.values())])
        return Table(str(self.ours), rows, self._verdicts(speedups))

    def _verdicts(self, speedups: dict[int, float]) -> list[Verdict]:
        judged = {size: value for size, value in speedups.items() if size >= self.smallest}
        if not judged:
            return []
        span = f"{sizes.name(min(judged))} to {sizes.name(max(judged))}"
        lowest = min(judged, key=judged.__getitem__)
        return [
            Verdict(f"mean speed-up, {span}", geometric_mean(judged.values()), "x", _of(self.mean)),
            Verdict(f"lowest, at {sizes.name(lowest)}", judged[lowest], "x", _of(self.worst)),
        ]


def _of(limit: float | None) -> Target | None:
    return None if limit is None else Target("at least", limit)
