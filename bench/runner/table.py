"""Tables, as Markdown that also reads well in a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .score import Verdict


@dataclass
class Table:
    title: str
    rows: list[list[str]] = field(default_factory=list)  # The first is the header.
    verdicts: list[Verdict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        parts = [f"**{self.title}**"]
        if self.rows:
            parts.append(grid(self.rows))
        if self.notes:
            parts.append("\n".join(f"- {note}" for note in self.notes))
        if self.verdicts:
            parts.append(
                grid([["", "measured", "target", ""], *(v.cells() for v in self.verdicts)])
            )
        return "\n\n".join(parts)


def grid(rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left, and the others right."""
    first, *others = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    return "\n".join(
        "| " + " | ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) + " |"
        for row in [rows[0], rule, *rows[1:]]
    )
