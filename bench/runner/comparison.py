"""jccl's times at each size, beside those of its rivals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

from . import score, sizes
from .results import Results
from .score import Rounds, Target, Verdict, digits
from .series import Series
from .table import Table


@dataclass(frozen=True)
class Comparison:
    ours: Series
    rivals: tuple[Series, ...]
    beside: tuple[Series, ...] = ()  # Shown, but not compared with.
    mean: float | None = None  # The target for the geometric mean of the speed-ups.
    worst: float | None = None  # The target for the lowest.
    mean_from: int = 0  # The mean's target holds from this size up.
    worst_from: int = 0  # And the other from this size up.

    @property
    def series(self) -> tuple[Series, ...]:
        return (self.ours, *self.rivals, *self.beside)

    def unmeasured(self, results: Results) -> tuple[str, ...]:
        return tuple(rival.label for rival in self.rivals if not results.by_size(str(rival)))

    def speedups(self, results: Results) -> dict[int, float]:
        """Empty unless jccl and at least one rival were measured."""
        return self._ratios(results, score.speedup)

    def slowdowns(self, results: Results) -> dict[int, float]:
        """Our time over the fastest rival's."""
        return self._ratios(results, score.slowdown)

    def _ratios(
        self, results: Results, ratio: Callable[[Rounds, list[Rounds]], float]
    ) -> dict[int, float]:
        rivals = [times for rival in self.rivals if (times := results.by_size(str(rival)))]
        return {
            size: ratio(rounds, [times[size] for times in rivals])
            for size, rounds in results.by_size(str(self.ours)).items()
            if rivals
        }

    def time_ratio_table(self, results: Results, limit: float | None) -> Table | None:
        """For jccl against itself, where a target bounds the ratio of times at every size."""
        table, ratios = self.table(results), self.slowdowns(results)
        if not table or not ratios:
            return None
        table.rows[-1] = ["time ratio", *(f"{digits(value)}x" for value in ratios.values())]
        highest = max(ratios, key=ratios.__getitem__)
        what = f"highest time ratio, at {sizes.name(highest)}"
        target = None if limit is None else Target("at most", limit)
        table.verdicts = [Verdict(what, ratios[highest], "x", target, self.unmeasured(results))]
        return table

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
        return Table(str(self.ours), rows, list(self._verdicts(speedups, self.unmeasured(results))))

    def _verdicts(self, speedups: dict[int, float], absent: tuple[str, ...]) -> Iterator[Verdict]:
        if judged := [size for size in speedups if size >= self.mean_from]:
            mean = geometric_mean(speedups[size] for size in judged)
            yield Verdict(f"mean speed-up, {sizes.span(judged)}", mean, "x", _of(self.mean), absent)
        if judged := [size for size in speedups if size >= self.worst_from]:
            lowest = min(judged, key=speedups.__getitem__)
            since = f" from {sizes.name(self.worst_from)}" if self.worst_from else ""
            what = f"lowest{since}, at {sizes.name(lowest)}"
            yield Verdict(what, speedups[lowest], "x", _of(self.worst), absent)


def _of(limit: float | None) -> Target | None:
    return None if limit is None else Target("at least", limit)
