#!/usr/bin/env python3
"""Turns the results of run.py, from one machine or several, into Markdown tables and a plot.

The tables go to standard output. The plot needs matplotlib, which build/peers/gloo/bin/python has.
"""

import argparse
from pathlib import Path

from runner import cases
from runner.results import Results

START, END = "<!-- results -->", "<!-- end of results -->"


def markdown(machines: list[Results]) -> str:
    sections = []
    for results in machines:
        gpu = results.machine["GPU"].partition(",")[0]
        title = results.machine["Processor"] + ("" if gpu == "none" else f", {gpu}")
        details = "\n\n".join(table.markdown() for table in cases.tables(results))
        sections += [f"### {title}", cases.summary(results)]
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
    add("results", nargs="+", type=Path, help="each curve is from the first file that has it")
    add("--page", type=Path, help=f"put the tables in this page instead, between {START} and {END}")
    add("--plot", type=Path, help="an .svg or .png file to draw")
    options = parser.parse_args()
    try:
        machines = []
        for file in options.results:
            machines.append(Results.load(file))
        if file := options.page:
            file.write_text(replace_results(file.read_text(), markdown(machines)))
        else:
            print(markdown(machines))
        if file := options.plot:
            from runner import plot  # The tables alone need no matplotlib.

            plot.draw(machines, file)
    except (OSError, ValueError, ImportError) as error:
        parser.error(f"{file}: {error}")


if __name__ == "__main__":
    main()
