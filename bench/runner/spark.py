"""Times a sum over two Spark executors with SumTimer, which lies among jccl-spark's tests."""

import os
import subprocess
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from .job import KB, MB, Job, size_name
from .programs import Figures, Program, jccl_versions
from .system import ROOT, TIMEOUT_SECONDS, ProgramError, run, stop

SMALL, LARGE = 8 * KB, 80 * MB
BUILD_TIMEOUT_SECONDS = 900

# Spark's scheduler takes hundreds of jobs to be compiled.
WARM_UP_FACTORS = {SMALL: 8, LARGE: 1}

# spark-submit would give the driver these.
DRIVER_FLAGS = (
    "-Xmx4g",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "sun.nio.ch")),
)


class Driver:
    """The one Spark application that serves all rounds."""

    def __init__(self) -> None:
        jdk, target = run([ROOT / "bin/java-home"]).strip(), ROOT / "spark/target"
        maven = ["mvn", "-q", "-f", ROOT / "pom.xml", "-pl", "spark", "-am", "test-compile"]
        listing = ["dependency:build-classpath", "-Dmdep.outputFile=target/classpath"]
        run([*maven, *listing], {"JAVA_HOME": jdk}, BUILD_TIMEOUT_SECONDS)
        classpath = f"{target}/test-classes:{target}/classes:{(target / 'classpath').read_text()}"
        command = [f"{jdk}/bin/java", *DRIVER_FLAGS, "-cp", classpath, "io.jccl.spark.SumTimer"]
        self.warm: set[tuple[str, int]] = set()
        self._home = TemporaryDirectory()
        self._process = subprocess.Popen(
            [*command, self._home.name],
            env={**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "NCCL_SOCKET_IFNAME": "lo"},
            stdin=PIPE,
            stdout=PIPE,
            text=True,
            start_new_session=True,
        )

    def microseconds(self, method: str, size: int, iterations: int) -> float:
        """Returns the median of the iterations' times."""
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(TIMEOUT_SECONDS, stop, [self._process])
        watchdog.start()
        try:
            print(method, size, iterations, file=self._process.stdin, flush=True)
            for line in self._process.stdout:
                if line.startswith("iteration "):
                    return float(line.split()[1])
        finally:
            watchdog.cancel()
        raise ProgramError(f"SumTimer gave no time for {method} at {size_name(size)}")

    def close(self) -> None:
        with self._home:
            try:
                self._process.communicate(timeout=TIMEOUT_SECONDS)  # It exits when its input ends.
            finally:
                stop(self._process)


@cache
def driver() -> Driver:
    return Driver()


@dataclass(frozen=True)
class SparkSum(Program):
    method: str  # SumTimer knows "spark" and "tcp".
    small_iterations: int
    large_iterations: int

    def versions(self, jccl: Path) -> dict[str, str]:
        spark = ElementTree.parse(ROOT / "pom.xml").findtext("{*}properties/{*}spark.version", "")
        return {**jccl_versions(jccl), "Spark": spark}

    def measure(self, job: Job, jccl: Path) -> Figures:
        figures = {}
        for size, iterations in ((SMALL, self.small_iterations), (LARGE, self.large_iterations)):
            if (self.method, size) not in driver().warm:
                driver().microseconds(self.method, size, WARM_UP_FACTORS[size] * iterations)
                driver().warm.add((self.method, size))
            figures[size_name(size)] = driver().microseconds(self.method, size, iterations) / 1e3
        return figures

    def close(self) -> None:
        if driver.cache_info().currsize:
            driver().close()
            driver.cache_clear()
