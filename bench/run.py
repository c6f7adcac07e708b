#!/usr/bin/env python3
"""Times jccl beside Open MPI, MPICH, Gloo and NCCL, and holds the ratios to their targets.

jccl and its peers take turns on the same cores. In each round, a time is the median of 7 batches
on the slowest rank. A speed-up is the median of the rounds' ratios against the peer that is
fastest at that size, and a mean is geometric. A wrong result gives the run status 1.
Cases on several hosts make them of network namespaces, and are skipped without root.
"""

import argparse
import sys
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

from runner import cases, gpu, jccl, machine, nccl, peers, sizes
from runner.job import JobError
from runner.machine import ROOT
from runner.results import Results
from runner.series import PAIR, Layout, Library, Series
from runner.session import Session

EXAMPLES = """
examples:
  bench/install-peers && bench/run.py
  bench/run.py plain --sizes 8,32K,1M --rounds 3 --fresh
  bench/run.py cost --against old/jccl.jar
  bench/run.py 'gpu*' eight --java jdk/bin/java --jars jars --nccl nccl
"""


def parse_options() -> argparse.Namespace:
    listed = "".join(f"  {name:20}{case.summary}\n" for name, case in cases.CASES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"cases:\n{listed}{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a name, or a pattern with *; by default, all")
    add("--sizes", help="in place of the standard ones, such as 8,32K,1M")
    add("--threads", type=int, nargs="+", choices=gpu.THREADS, default=gpu.THREADS, help="on a GPU")
    add("--rounds", type=int, default=5, help="default: 5; some long cases take fewer")
    add("--alone", action="store_true", help="time jccl and no peer")
    add("--fresh", action="store_true", help="do not first use every type, op and kind of buffer")
    add("--json", type=Path, default=ROOT / "build/bench/results.json", help="where results go")
    add("--peers", type=Path, default=ROOT / "build/peers", help="as install-peers makes it")
    add("--nccl", type=Path, help="a folder with include/nccl.h and lib/libnccl.so.2")
    add("--java", type=Path, help="the java command of a JDK 25")
    add("--jars", type=Path, help="a folder with jccl.jar and jccl-bench.jar: nothing is built")
    add("--against", type=Path, metavar="JAR", help="another build of jccl.jar, for the case cost")
    options = parser.parse_args()
    named = {word: [c for c in cases.CASES if fnmatchcase(c, word)] for word in options.cases}
    for word, matches in named.items():
        if not matches:
            parser.error(f"{word} is not a case; expected one of {', '.join(cases.CASES)}")
    options.cases = [name for matches in named.values() for name in matches]
    if options.rounds < 1:
        parser.error(f"--rounds is {options.rounds}; expected 1 or more")
    options.jars = options.jars and [options.jars / "jccl.jar", options.jars / "jccl-bench.jar"]
    for file in options.jars or ():
        if not file.is_file():
            parser.error(f"{file} does not exist; --jars expects a folder with both jars")
    if options.against and not options.against.is_file():
        parser.error(f"{options.against} does not exist; --against expects a jccl.jar")
    if "cost" in options.cases and not options.against:
        parser.error("the case cost needs --against, with the jar to compare with")
    try:
        options.sizes = options.sizes and tuple(
            sorted({*map(sizes.parse, options.sizes.split(","))})
        )
    except ValueError as error:
        parser.error(str(error))
    return options


def measure(options: argparse.Namespace, results: Results) -> set[Series]:
    """Returns the series that failed without ending the run."""
    chosen = [cases.CASES[name] for name in dict.fromkeys(options.cases or cases.CASES)]
    prefixes = options.peers.resolve()
    with ExitStack() as jobs:
        ours = jccl.Jccl(options.java, options.jars or jccl.build(), not options.fresh, jobs)
        results.machine["jccl"] = ours.version
        theirs: dict[str, Library] = {
            "Open MPI": peers.OpenMpi(prefixes / "openmpi"),
            "MPICH": peers.Mpich(prefixes / "mpich"),
            "Gloo": peers.Gloo(prefixes / "gloo", jobs),
            "TCP stream": peers.TcpStream(jobs),
            "NCCL": nccl.Nccl((options.nccl or prefixes / "nccl").resolve(), ours.gpu_jobs),
        }
        session = Session(
            ours, theirs, results, options.rounds, options.sizes, options.against, options.alone
        )
        left_out = {Layout(ranks) for ranks in gpu.THREADS if ranks not in options.threads}
        session.alternate(s for case in chosen for s in case.series if s.layout not in left_out)
        for case in chosen:
            if case.measure and session.can_run(PAIR):
                with results.all_or_nothing():
                    case.measure(session)
    return session.failed


def main() -> None:
    options = parse_options()
    results = Results({**machine.describe(), "Rounds": str(options.rounds)})
    failure = None
    try:
        if failed := measure(options, results):
            failure = "these failed: " + "; ".join(sorted(map(str, failed)))
    except (JobError, OSError, KeyboardInterrupt) as error:
        failure = results.skipped["the rest of the run"] = str(error) or "it was interrupted"
    if failure and not results.samples:
        sys.exit(f"bench: {failure}")
    for table in cases.tables(results):
        print(table.markdown(), end="\n\n")
    print(cases.section(results).summary())
    results.save(options.json)
    print(f"Results are in {options.json}", file=sys.stderr)
    if failure:
        sys.exit(f"bench: {failure}")


if __name__ == "__main__":
    main()
