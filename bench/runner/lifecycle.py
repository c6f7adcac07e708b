"""Times a job's start, first calls, groups and recovery, which jccl perf cannot do."""

import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .job import Job
from .programs import Figures, OpenMpi, Program, Readings, jccl_versions, parse_lines, run_jccl
from .system import ROOT, ProgramError, UnavailableError, run

JAR = ROOT / "bench/target/jccl-bench.jar"


def startup_figures(launched_seconds: float, readings: Readings) -> Figures:
    return {
        "result_ms": max(readings["result"]) - 1e3 * launched_seconds,
        "resident_mb": max(readings["resident_mb"]),
    }


def slowest_rank(readings: Readings) -> Figures:
    return {key: max(values) for key, values in readings.items()}


def recovery_figures(job: Job, readings: Readings) -> Figures:
    if len(readings.get("recovered", [])) != job.ranks - 1:
        raise ProgramError(f"not all {job.ranks - 1} survivors recovered: {readings}")
    killed = readings["killed"][0]
    return {f"{event}_ms": max(readings[event]) - killed for event in ("failed", "recovered")}


class JavaProgram(Program):
    def versions(self, jccl: Path) -> dict[str, str]:
        if not JAR.exists():
            raise UnavailableError(f"{JAR} is missing; make build builds it")
        return jccl_versions(jccl)

    def command(self, jccl: Path, main: str) -> list[str]:
        library = run([jccl, "classpath"]).strip()
        return ["java", "-cp", f"{library}:{JAR}", f"io.jccl.bench.{main}"]


class JcclStartup(JavaProgram):
    def measure(self, job: Job, jccl: Path) -> Figures:
        command = self.command(jccl, "StartupTimer")
        return startup_figures(time.monotonic(), parse_lines(run_jccl(job, jccl, command)))


@dataclass(frozen=True)
class JcclNewJob(JavaProgram):
    size: int

    def measure(self, job: Job, jccl: Path) -> Figures:
        command = [*self.command(jccl, "NewJobTimer"), self.size]
        return slowest_rank(parse_lines(run_jccl(job, jccl, command)))


@dataclass(frozen=True)
class JcclGroup(JavaProgram):
    mode: str

    def measure(self, job: Job, jccl: Path) -> Figures:
        command = [*self.command(jccl, "GroupTimer"), self.mode]
        return slowest_rank(parse_lines(run_jccl(job, jccl, command)))


class JcclRecovery(JavaProgram):
    def measure(self, job: Job, jccl: Path) -> Figures:
        command = self.command(jccl, "RecoveryTimer")
        with TemporaryDirectory() as records:
            options = ("--restart", "--max-restarts", 0)
            output = run_jccl(job, jccl, command, *options, JCCL_FLIGHT_DIR=records)
        return recovery_figures(job, parse_lines(output))


class MpiStartup(Program):
    mpi = OpenMpi()

    def versions(self, jccl: Path) -> dict[str, str]:
        return self.mpi.versions(jccl)

    def measure(self, job: Job, jccl: Path) -> Figures:
        command = [self.mpi.binary("mpi_startup")]
        return startup_figures(time.monotonic(), self.mpi.launch(job, command))


@dataclass(frozen=True)
class MpiNewJob(Program):
    size: int
    mpi = OpenMpi()

    def versions(self, jccl: Path) -> dict[str, str]:
        return self.mpi.versions(jccl)

    def measure(self, job: Job, jccl: Path) -> Figures:
        return slowest_rank(self.mpi.launch(job, [self.mpi.binary("mpi_new_job"), self.size]))


class MpiRecovery(Program):
    mpi = OpenMpi()

    def versions(self, jccl: Path) -> dict[str, str]:
        if self.mpi.major_version() < 5:
            raise UnavailableError("Open MPI has ULFM from version 5 on")
        return self.mpi.versions(jccl)

    def measure(self, job: Job, jccl: Path) -> Figures:
        command = [self.mpi.binary("mpi_recovery")]
        readings = self.mpi.launch(job, command, "--with-ft", "ulfm", check=False)
        return recovery_figures(job, readings)
