"""The results in docs/performance.md, which are read back so that a run can renew some of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from . import sizes
from .table import grid

START, END = "<!-- results -->", "<!-- end of results -->"
VERDICTS = ["", "measured", "target", ""]
THEN = ", then "


@dataclass
class Section:
    """What one machine has shown."""

    facts: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)  # As Markdown, by title.
    skipped: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def parse(text: str) -> "Section":
        summary, _, details = text.partition("<details>")
        facts = re.findall(r"(?m)^- (.+?): (.*)$", summary)
        tables = re.findall(r"(?ms)^(\*\*([^\n]+)\*\*$.*?)\n+(?=^\*\*|^</details>)", details)
        return Section(
            {name: values.split(THEN) for name, values in facts},
            {title: markdown for markdown, title in tables},
            dict(re.findall(r"(?m)^Skipped (.+?): (.*)\.$", summary)),
        )

    def note(self, facts: Iterable[tuple[str, str]]) -> None:
        for name, value in facts:
            self.facts[name] = list(dict.fromkeys([*self.facts.get(name, ()), value]))

    def renew(self, newer: "Section") -> None:
        self.note((name, value) for name, values in newer.facts.items() for value in values)
        self.tables |= newer.tables
        ran = [*newer.facts, *newer.tables]
        still = {what for what in self.skipped if not any(what in each for each in ran)}
        self.skipped = {what: why for what, why in self.skipped.items() if what in still}
        self.skipped |= newer.skipped

    def summary(self) -> str:
        """The machine, every verdict that has a target, and what was skipped."""
        parts = ["\n".join(f"- {name}: {THEN.join(all)}" for name, all in self.facts.items())]
        verdicts = [
            [f"{title}: {what}", measured, target, outcome]
            for title, markdown in self.tables.items()
            for rows in _grids(markdown)
            if rows[0] == VERDICTS
            for what, measured, target, outcome in rows[1:]
            if target
        ]
        if verdicts:
            parts.append(grid([VERDICTS, *verdicts]))
        parts += [f"Skipped {what}: {why}." for what, why in self.skipped.items()]
        return "\n\n".join(parts)

    def speedups(self, title: str, rivals: Sequence[str]) -> dict[int, float]:
        """Those of one table, if it has all these rivals."""
        header, *rows = next(iter(_grids(self.tables.get(title, ""))), [[]])
        cells = {label: others for label, *others in rows}
        if not cells.keys() >= {*rivals, "speed-up"}:
            return {}
        return {
            sizes.parse(size.replace(" ", "")): float(value.rstrip("x").replace(",", ""))
            for size, value in zip(header[1:], cells["speed-up"], strict=True)
        }


def _grids(markdown: str) -> list[list[list[str]]]:
    """The rows of each grid, without the rule under its header."""
    grids = [part.splitlines() for part in markdown.split("\n\n") if part.startswith("|")]
    return [
        [[cell.strip() for cell in line.split("|")[1:-1]] for line in (header, *lines)]
        for header, _, *lines in grids
    ]


def markdown(machines: dict[str, Section]) -> str:
    parts = []
    for title, section in machines.items():
        parts += [f"### {title}", section.summary(), "<details><summary>All figures</summary>"]
        parts += [*section.tables.values(), "</details>"]
    return "\n\n".join(parts)


def read(page: str) -> dict[str, Section]:
    _, *parts = re.split(r"(?m)^### (.+)$", _split(page)[1])
    return dict(zip(parts[::2], map(Section.parse, parts[1::2]), strict=True))


def replace_results(page: str, results: str) -> str:
    before, _, after = _split(page)
    return f"{before}{START}\n\n{results}\n\n{END}{after}"


def _split(page: str) -> tuple[str, str, str]:
    before, _, rest = page.partition(START)
    results, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"expected a line {START} and, later, a line {END}")
    return before, results, after
