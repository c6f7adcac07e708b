#!/usr/bin/env python3
"""Generates docs/performance.md and its plot from bench/results, and prints the README's rows."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from string import Template

from runner import plot, tables
from runner.results import Results, published
from runner.system import ROOT

TEMPLATE = ROOT / "bench/page.md.in"

# The README shows these cases, each from the first machine that has it.
HEADLINES = ("all_reduce-2", "all_reduce-8", "tcp", "gpu-all_reduce-*", "gpu-ring", "cold")


def documents(machines: Sequence[Results]) -> dict[Path, str]:
    filled = {name: tables.table(name, machines) for name in tables.TABLES}
    page = Template(TEMPLATE.read_text()).substitute(
        filled, machines=tables.machine_table(machines)
    )
    return {
        ROOT / "docs/performance.md": page,
        ROOT / "docs/performance.svg": plot.svg(list(tables.rows(machines))),
    }


def write() -> None:
    for file, text in documents(published()).items():
        file.write_text(text)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    write()


if __name__ == "__main__":
    main()
