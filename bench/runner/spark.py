"""Summing a vector over two Spark executors: all-reduce, against treeAggregate and broadcast."""

import os
from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

from . import score, sizes
from .job import Job, output
from .machine import ROOT
from .results import Results
from .score import Target, Verdict, digits
from .series import PAIR
from .session import Session
from .table import Table

SIZES = (8 * sizes.KB, 80 * sizes.MB)
WAYS = {
    "spark": "treeAggregate and broadcast",
    "tcp": "jccl, TCP on loopback",
    "shm": "jccl, shared memory",
}
TARGETS = {"tcp": Target("at least", 10), "shm": None}

# What spark-submit would give the driver, as far as the timer needs it.
DRIVER_FLAGS = (
    "-Xmx4g",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "sun.nio.ch")),
)


def _timer_command() -> list[str]:
    """Builds the timer. It lies among the tests of jccl-spark, whose cluster it uses."""
    jdk = output([ROOT / "bin/java-home"])
    target = ROOT / "spark/target"
    maven = ["mvn", "-q", "-f", ROOT / "pom.xml", "-pl", "spark", "-am", "test-compile"]
    listing = ["dependency:build-classpath", "-Dmdep.outputFile=target/classpath"]
    output([*maven, *listing], {**os.environ, "JAVA_HOME": jdk})
    classpath = f"{target}/test-classes:{target}/classes:{(target / 'classpath').read_text()}"
    return [f"{jdk}/bin/java", *DRIVER_FLAGS, "-cp", classpath, "io.jccl.spark.SumTimer"]


def _iterations(way: str, size: int) -> int:
    if size > sizes.MB:
        return 3 if way == "spark" else 9
    return 101 if way == "spark" else 2001


def measure(session: Session) -> None:
    command = [*PAIR.confine(), *_timer_command()]
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"}
    turns = [(way, size) for size in session.sizes(SIZES) for way in WAYS]
    with TemporaryDirectory() as home, Job("Spark", [([*command, home], environment)]) as timer:
        for way, size in turns:  # Spark's scheduler takes hundreds of jobs to be compiled.
            timer.ask(f"{way} {size} {_iterations(way, size) * (1 if size > sizes.MB else 8)}")
        for _ in session.rounds("Spark", at_most=3):
            for way, size in turns:
                answer = timer.ask(f"{way} {size} {_iterations(way, size)}")
                for key in ("iteration", "driver"):
                    session.results.add(f"spark, {key}, {way}", {str(size): answer[key]})
            session.results.add("spark, stage", {"seconds": timer.ask("tcp 8 1")["seconds"]})
        timer.finish()


def tables(results: Results) -> Iterator[Table]:
    times = {way: results.by_size(f"spark, iteration, {way}") for way in WAYS}
    if not times["spark"]:
        return
    header = [sizes.name(size) for size in times["spark"]]
    rows = [[WAYS[way], *(digits(median(each)) for each in times[way].values())] for way in WAYS]
    start = median(results.samples["spark, stage"]["seconds"])
    yield Table(
        "Spark, a sum over 2 executors",
        [["µs an iteration", *header], *rows],
        [
            Verdict(
                f"speed-up, {WAYS[way].removeprefix('jccl, ')}, {sizes.name(size)}",
                score.ratio(times["spark"][size], rounds),
                "x",
                target,
            )
            for way, target in TARGETS.items()
            for size, rounds in times[way].items()
        ],
        [
            "Spark runs one job an iteration on cached vectors, with no zero vector and no"
            " compression or checksum of broadcasts.",
            f"jccl's iterations share one stage, whose start and end take {digits(start)} s more.",
        ],
    )
    yield _driver_table(results, header)


def _driver_table(results: Results, header: list[str]) -> Table:
    """What is never allocated cannot be held, so this bounds the growth of the heap."""
    garbage = {
        way: {size: median(each) for size, each in results.by_size(f"spark, driver, {way}").items()}
        for way in WAYS
    }
    rows = [
        [
            "treeAggregate and broadcast, an iteration",
            *(
                digits(total / (_iterations("spark", size) + 1) / sizes.MB)
                for size, total in garbage["spark"].items()
            ),
        ],
        *(
            [f"{WAYS[way]}, a whole stage", *(digits(b / sizes.MB) for b in garbage[way].values())]
            for way in TARGETS
        ),
    ]
    small, large = min(garbage["tcp"]), max(garbage["tcp"])
    growth = max(garbage[way][large] / garbage[way][small] for way in TARGETS)
    what = f"with jccl, {sizes.name(large)} against {sizes.name(small)}"
    return Table(
        "Spark, heap that the driver allocates",
        [["MB", *header], *rows],
        [Verdict(what, growth, "x", Target("under", 1.5))],
    )
