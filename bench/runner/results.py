"""What a run measured, round by round, and the JSON file that keeps it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path

VERSION = 1


@dataclass
class Results:
    machine: dict[str, str] = field(default_factory=dict)
    # For each series, and each of its keys (mostly sizes in bytes), one value a round.
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    # What could not run, and why.
    skipped: dict[str, str] = field(default_factory=dict)
    # For some series, what the library said.
    quotes: dict[str, str] = field(default_factory=dict)

    def add(self, series: str, values: Mapping[str, float]) -> None:
        for key, value in values.items():
            self.samples.setdefault(series, {}).setdefault(key, []).append(value)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Forgets what was added inside if that fails, since half a case has no ratios."""
        before = deepcopy(self.samples)
        try:
            yield
        except BaseException:
            self.samples = before
            raise

    def by_size(self, series: str) -> dict[int, list[float]]:
        return {int(size): rounds for size, rounds in self.samples.get(series, {}).items()}

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        match content := json.loads(path.read_text()):
            case {"version": version, "machine": machine, "samples": samples, "skipped": skipped}:
                if version == VERSION:
                    return Results(machine, samples, skipped, content.get("quotes", {}))
        raise ValueError(f"expected results of version {VERSION}, as run.py writes them")
