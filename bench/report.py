#!/usr/bin/env python3
"""Generates docs/performance.md, its plot and the README's table from bench/results."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from string import Template

from runner import plot, tables
from runner.cases import CASES
from runner.gpu_cases import RANKS
from runner.results import Results, published, published_file
from runner.system import ROOT, ProgramError

TEMPLATE = ROOT / "bench/page.md.in"
README = ROOT / "README.md"

MPIS = "the fastest of Open MPI, MPICH, Intel MPI and UCC"

# A row of the README has a title, the peer, jccl's label and the rows whose means it lists.
HEADLINES = (
    (
        "2 and 8 processes, plain native memory",
        MPIS,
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
        "2, 4 and 8 ranks on one GPU, in a CUDA graph",
        "NCCL, with symmetric windows where they are faster",
        "jccl",
        tuple(f"gpu-{n}:all_reduce/float/" for n in RANKS),
    ),
    (
        "The same ranks, eager calls",
        "NCCL",
        "jccl",
        tuple(f"gpu-{n}:eager/" for n in RANKS),
    ),
    *(
        (
            f"2, 4 and 8 ranks on one GPU, `NCCL_ALGO={name}`",
            f"NCCL's {name.lower()}",
            "jccl",
            tuple(f"gpu-{name.lower()}-{n}" for n in RANKS),
        )
        for name in ("Ring", "Tree")
    ),
    (
        "2, 4 and 8 ranks on one GPU in a new JVM, the first 20 calls of each size",
        "NCCL",
        "jccl",
        tuple(f"gpu-cold-{n}" for n in RANKS),
    ),
    (
        "2 processes in new JVMs, the first 20 calls of each size from 1 KB to 1 MB",
        MPIS,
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
    table = headlines(published())
    old_table = re.escape(table.splitlines()[0]) + r"(\n\|.*)*"
    README.write_text(re.sub(old_table, lambda _: table, README.read_text()))


def add(run: Results) -> None:
    """Publishes a run's cases, and removes from all machines the cases that no longer exist."""
    machines = {machine.hardware: machine for machine in published()}
    machines.setdefault(run.hardware, Results(run.hardware)).add_cases(run)
    for machine in machines.values():
        machine.cases = {name: case for name, case in machine.cases.items() if name in CASES}
        machine.save(published_file(machine.hardware))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    explanation = "first add the results that bench/run.py --json wrote to bench/results"
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help=explanation)
    for file in parser.parse_args().files:
        add(Results.load(file))
    write()


if __name__ == "__main__":
    try:
        main()
    except (ProgramError, OSError) as error:
        sys.exit(f"bench: {error}")
