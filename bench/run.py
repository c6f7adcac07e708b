#!/usr/bin/env python3
"""Times jccl beside four MPI libraries, Gloo and NCCL, and prints the speed-ups.

Every library gets the flags of `jccl perf`, and they take turns in each round. All run on the CPUs
that this command may use. What cannot run on this machine is skipped, with the reason. The exit
status is 1 if a program failed or got a wrong result. docs/performance.md describes the method.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import report
from runner import system, tables
from runner.cases import CASES
from runner.job import Sweep
from runner.programs import Program
from runner.results import Results, published_file
from runner.system import ROOT, ProgramError, UnavailableError

BUILD_TIMEOUT_SECONDS = 1800
EXAMPLES = """
examples:
  bench/run.py all_reduce-2 tcp --rounds 3
  bench/run.py 'gpu-*' --publish
  bench/run.py all_reduce-8 --ranks 6 --sweep 12000,12000,2,200,5
  bench/run.py all_reduce-2 --against ../old/bin/jccl
"""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def sweep(text: str) -> Sweep:
    first, last, factor, iterations, cycles = map(positive, text.split(","))
    if factor < 2 or first > last:
        raise ValueError(text)
    return Sweep(first, last, factor, iterations, cycles)


def parse_options() -> argparse.Namespace:
    listed = "".join(f"  {name:20}{case.title}\n" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"cases:\n{listed}{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a name, or a pattern with *; by default, all")
    add("--rounds", type=positive, default=5, help="default: 5")
    add("--jccl", type=Path, metavar="COMMAND", help="time this jccl, and build nothing")
    add("--against", type=Path, metavar="COMMAND", help="time another jccl in place of the peers")
    add("--ranks", type=positive, help="in place of each case's own number")
    add("--sweep", type=sweep, metavar="B,E,F,N,CYCLES", help="jccl perf's -b, -e, -f, -n and -N")
    add("--json", type=Path, default=ROOT / "build/bench/results.json", help="where results go")
    add("--publish", action="store_true", help="update bench/results and the documents")
    add("--append", action="store_true", help="add these rounds to those that are saved")
    options = parser.parse_args()
    names = []
    for pattern in options.cases or ["*"]:
        if not (matches := [name for name in CASES if fnmatchcase(name, pattern)]):
            parser.error(f"{pattern} is not a case; --help lists them")
        names += matches
    options.cases = list(dict.fromkeys(names))
    if options.publish and (options.against or options.ranks or options.sweep):
        parser.error("--publish takes only the standard cases: no --against, --ranks or --sweep")
    if options.against and "spark" in options.cases:
        parser.error("the case spark times only this checkout; name other cases for --against")
    for command in filter(None, (options.jccl, options.against)):
        if not command.is_file():
            parser.error(f"{command} does not exist; expected the path of a jccl command")
    return options


def log(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def available_programs(
    name: str, options: argparse.Namespace, results: Results
) -> dict[str, tuple[Program, Path]]:
    """Returns each program of a case with its jccl command, and records their versions."""
    case, jccl = CASES[name], options.jccl.resolve()
    programs = {label: (program, jccl) for label, program in case.ours.items()}
    for program in case.ours.values():
        results.add_versions(program.versions(jccl))
    if options.against:
        for label, program in case.ours.items():
            programs[tables.other_build(label)] = program, options.against.resolve()
        return programs
    for label, program in case.peers.items():
        try:
            results.add_versions(program.versions(jccl))
            programs[label] = program, jccl
        except UnavailableError as reason:
            if options.publish:
                raise  # A published case needs all of its peers.
            log(f"{name} runs without {label}: {reason}")
    return programs


def measure(name: str, options: argparse.Namespace, results: Results) -> None:
    """Records a round only when all the programs have finished it."""
    job = CASES[name].job
    job = replace(job, ranks=options.ranks or job.ranks)
    job = job.with_sweep(options.sweep) if options.sweep else job
    job.require()
    programs = available_programs(name, options, results)
    if options.append and results.cases.get(name, programs).keys() != programs.keys():
        raise ProgramError("--append needs the same programs that the saved rounds had")
    with ExitStack() as cleanup:
        for program, _ in programs.values():
            cleanup.callback(program.close)
        for number in range(1, options.rounds + 1):
            durations, figures = [], {}
            for label, (program, jccl) in programs.items():
                start = time.monotonic()
                figures[label] = program.measure(job, jccl)
                durations.append(f"{label} {time.monotonic() - start:.1f} s")
            if number == 1 and not options.append:
                results.cases.pop(name, None)
            for label, measured in figures.items():
                results.record(name, label, measured)
            log(f"{name}, round {number} of {options.rounds}: {', '.join(durations)}")


def main() -> None:
    options = parse_options()
    if not options.jccl:
        system.run(["make", "-C", ROOT, "build"], timeout=BUILD_TIMEOUT_SECONDS)
        options.jccl = ROOT / "bin/jccl"
    file = published_file(system.hardware()) if options.publish else options.json
    keeps_file = (options.publish or options.append) and file.exists()
    results = Results.load(file) if keeps_file else Results(system.hardware())
    failed = []
    for name in options.cases:
        updated = deepcopy(results)
        try:
            measure(name, options, updated)
        except UnavailableError as reason:
            log(f"{name} is skipped: {reason}")
            continue
        except (ProgramError, OSError) as error:
            log(f"{name} failed: {error}")
            failed.append(name)
            if options.publish:
                continue  # Otherwise the rounds before the failure are kept.
        results = updated
        results.save(file)
    for name in tables.TABLES:
        if (table := tables.table(name, [results])) != tables.NOT_MEASURED:
            print(table, end="\n\n")
    if options.publish:
        report.write()
    if failed:
        sys.exit(f"bench: these cases failed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except ProgramError as error:
        sys.exit(f"bench: {error}")
