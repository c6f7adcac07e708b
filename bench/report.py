#!/usr/bin/env python3
"""Turns the results of run.py, from one machine or several, into Markdown tables and a plot.

Of several files from one machine, later ones replace the cases that they have. In a page, they
replace that machine's tables of the same titles; all else stays, and is in the plot too.
The tables go to standard output. The plot needs matplotlib, which build/peers/gloo/bin/python has.
"""

import argparse
from pathlib import Path

from runner import cases, page
from runner.page import Section
from runner.results import Results


def by_machine(runs: list[Results]) -> dict[str, Section]:
    """What each machine has shown, under the names of its processor and its GPU."""
    machines: dict[str, list[Results]] = {}
    for run in runs:
        gpu = run.machine["GPU"].partition(",")[0]
        title = run.machine["Processor"] + ("" if gpu == "none" else f", {gpu}")
        machines.setdefault(title, []).append(run)
    return {title: cases.section(*own) for title, own in machines.items()}


def renew(file: Path, measured: dict[str, Section]) -> dict[str, Section]:
    """Returns all that the page then has."""
    text = file.read_text()
    machines = page.read(text)
    for title, section in measured.items():
        machines.setdefault(title, Section()).renew(section)
    file.write_text(page.replace_results(text, page.markdown(machines)))
    return machines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", nargs="+", type=Path, help="each curve is from the first machine that has it")
    add("--page", type=Path, help=f"renew the tables between its {page.START} and {page.END}")
    add("--plot", type=Path, help="an .svg or .png file to draw")
    options = parser.parse_args()
    try:
        loaded = []
        for file in options.results:
            loaded.append(Results.load(file))
        machines = by_machine(loaded)
        if file := options.page:
            machines |= renew(file, machines)
        else:
            print(page.markdown(machines))
        if file := options.plot:
            from runner import plot  # The tables alone need no matplotlib.

            plot.draw(list(machines.values()), file)
    except (OSError, ValueError, ImportError) as error:
        parser.error(f"{file}: {error}")


if __name__ == "__main__":
    main()
