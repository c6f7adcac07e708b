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

# A row of the README has a title, the peer, jccl's label and the cases whose means it lists.
HEADLINES = (
    (
        "2 and 8 processes, plain native memory",
        "the faster of Open MPI and MPICH",
        "plain",
        ("all_reduce-2", "all_reduce-8"),
    ),
    (
        "The same, with buffers from jccl's `allocate`",
        "the same",
        "`allocate`",
        ("all_reduce-2", "all_reduce-8"),
    ),
    ("2 processes, TCP on loopback", "the faster of Open MPI and Gloo", "jccl", ("tcp",)),
    (
        "2, 4 and 8 threads on one GPU, in a CUDA graph",
        "NCCL, with symmetric windows where they are faster",
        "jccl",
        ("gpu-all_reduce-2", "gpu-all_reduce-4", "gpu-all_reduce-8"),
    ),
    (
        "2 and 8 threads on one GPU, a C program under `jccl exec`",
        "the same",
        "`jccl exec`",
        ("gpu-eager-2", "gpu-eager-8"),
    ),
    ("4 threads on one GPU, `NCCL_ALGO=Ring`", "NCCL's ring", "jccl", ("gpu-ring",)),
    (
        "2 processes in new JVMs, the first 20 calls of each size from 1 KB to 1 MB",
        "the faster of Open MPI and MPICH",
        "plain",
        ("cold",),
    ),
)


def headlines(machines: Sequence[Results]) -> str:
    """Takes each case from the first machine that has it."""
    means = {(row.name, row.label): row.mean() for row in reversed(list(tables.rows(machines)))}
    cells = (
        [title, peer, ", ".join(tables.ratio(means.get((name, label))) for name in names)]
        for title, peer, label, names in HEADLINES
    )
    return tables.markdown(["Ranks", "Against", "Speed-up"], cells, 2)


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
    print(headlines(published()))


if __name__ == "__main__":
    main()
