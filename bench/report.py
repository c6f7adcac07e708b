#!/usr/bin/env python3
"""Turns the results of run.py, from one machine or several, into Markdown tables and a plot.

Of several files from one machine, later ones replace the cases that they have.
The tables go to standard output. The plot needs matplotlib, which build/peers/gloo/bin/python has.
"""

import argparse
from pathlib import Path

from runner import cases
from runner.results import Results

START, END = "<!-- results -->", "<!-- end of results -->"


def by_machine(runs: list[Results]) -> dict[str, list[Results]]:
    """Each machine's runs, under the names of its processor and its GPU."""
    machines: dict[str, list[Results]] = {}
    for run in runs:
        gpu = run.machine["GPU"].partition(",")[0]
        title = run.machine["Processor"] + ("" if gpu == "none" else f", {gpu}")
        machines.setdefault(title, []).append(run)
    return machines


def markdown(machines: dict[str, list[Results]]) -> str:
    sections = []
    for title, runs in machines.items():
        details = "\n\n".join(table.markdown() for table in cases.tables(*runs))
        sections += [f"### {title}", cases.summary(*runs)]
        sections += ["<details><summary>All figures</summary>", details, "</details>"]
    return "\n\n".join(sections)


def replace_results(page: str, results: str) -> str:
    before, _, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"expected a line {START} and, later, a line {END}")
    return f"{before}{START}\n\n{results}\n\n{END}{after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", nargs="+", type=Path, help="each curve is from the first machine that has it")
    add("--page", type=Path, help=f"put the tables in this page instead, between {START} and {END}")
    add("--plot", type=Path, help="an .svg or .png file to draw")
    options = parser.parse_args()
    try:
        loaded = []
        for file in options.results:
            loaded.append(Results.load(file))
        machines = by_machine(loaded)
        if file := options.page:
            file.write_text(replace_results(file.read_text(), markdown(machines)))
        else:
            print(markdown(machines))
        if file := options.plot:
            from runner import plot  # The tables alone need no matplotlib.

            plot.draw([run for runs in machines.values() for run in reversed(runs)], file)
    except (OSError, ValueError, ImportError) as error:
        parser.error(f"{file}: {error}")


if __name__ == "__main__":
    main()
