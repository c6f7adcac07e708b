"""Runs the Java timers."""

import itertools
import os
import secrets
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from . import job
from .job import Answer, Job, Launch, output
from .machine import ROOT
from .series import GPU_QUEUES, Layout, Series, words

NATIVE = "--enable-native-access=ALL-UNNAMED"
VECTOR = "--add-modules=jdk.incubator.vector"
TRACK_MEMORY = "-XX:NativeMemoryTracking=summary"
COMMAND = str(ROOT / "bin/jccl")
BATCH_MILLIS = 30
FIRST_PORT = 20000  # Of a cluster, where all are free.

# Each mode of a series, as HostTimer names its kind of buffer.
MEMORY = {"plain": "plain", "allocate": "shared", "float[]": "array"}


def build() -> list[Path]:
    """Builds the library and the timers, and returns their jars."""
    output([COMMAND, "classpath"])  # Or it would build later, under the running timers.
    maven = ["mvn", "-q", "-f", ROOT / "pom.xml", "-pl", "bench", "-am", "-Dmaven.test.skip"]
    output([*maven, "package"], {**os.environ, "JAVA_HOME": output([ROOT / "bin/java-home"])})
    return [ROOT / "core/target/jccl.jar", ROOT / "bench/target/jccl-bench.jar"]


class Jccl:
    def __init__(self, java: Path | None, jars: list[Path], mix: bool, jobs: ExitStack) -> None:
        self._java = str(java or Path(output([ROOT / "bin/java-home"]), "bin/java"))
        self._classpath = os.pathsep.join(map(str, jars))
        self._mix = mix
        self._jobs = jobs
        self.gpu_jobs = jobs.enter_context(ExitStack())  # NCCL's too. Closing it frees the GPU.
        self._timers: dict[Layout, Job] = {}
        self._gpu_timers: dict[tuple[Layout, str], Job] = {}
        self._settings: dict[Layout, list[str]] = {}  # Those that each timer now uses.
        self._tuning_files: dict[Layout, str] = {}
        self._ports = itertools.count(FIRST_PORT)

    @property
    def version(self) -> str:
        jdk = output([self._java, "--version"]).splitlines()[0].rsplit(" ", 2)[0]
        used = "used every type, op and kind of buffer"
        if self._mix:
            return f"on {jdk}; processes with a core each and shared memory had first {used}"
        return f"on {jdk}; the JVMs had NOT first {used}"

    def time(self, series: Series, sizes: tuple[int, ...]) -> Answer:
        if series.layout.on_gpu:
            stream = series.mode.removesuffix(" stream")
            request = f"{stream} {series.collective} {series.element} {words(sizes)}"
            return self._gpu_timer(series).ask(request)
        return self.measure("time", series, sizes)

    def measure(
        self,
        verb: str,
        series: Series,
        sizes: tuple[int, ...],
        type_and_op: str = "float32 sum",
        batch_millis: int = BATCH_MILLIS,
    ) -> Answer:
        self._switch_settings(series)
        workload = f"{series.collective} {MEMORY[series.mode]} {type_and_op}"
        return self.timer(series.layout).ask(f"{verb} {workload} {batch_millis} {words(sizes)}")

    def drill(self, series: Series, arguments: list[str]) -> list[Launch]:
        records = {"JCCL_FLIGHT_DIR": self._jobs.enter_context(TemporaryDirectory())}
        launches = self.ranks(series.layout, [*self.command("Drill", VECTOR), *arguments])
        return [(command, {**environment, **records}) for command, environment in launches]

    def duel(self, layout: Layout, other_build: Path) -> Job:
        """Each rank is bound to a core: a bout may be over before Linux has moved two apart."""
        unaware = f"-XX:ActiveProcessorCount={layout.cores}"  # Or it would choose another GC.
        command = [*self.command("Duel", VECTOR, unaware), str(other_build)]
        launches = [
            ([*layout.own_core(rank), *command], environment)
            for rank, (_, environment) in enumerate(self.ranks(layout, command))
        ]
        return Job("jccl", launches)

    def _switch_settings(self, series: Series) -> None:
        layout = series.layout
        settings = [series.setting] if series.setting else []
        if series.tuned:
            settings.append(f"JCCL_TUNING_FILE={self.tuning_file(layout)}")
        if settings != self._settings.get(layout, []):
            self.timer(layout).ask("\t".join(["with", *settings]))
            self._settings[layout] = settings

    def tuning_file(self, layout: Layout) -> str:
        if layout not in self._tuning_files:
            file = self._jobs.enter_context(TemporaryDirectory()) + "/tuning"
            job.run("jccl tune", self.ranks(layout, [COMMAND, "tune", "-o", file]))
            self._tuning_files[layout] = file
        return self._tuning_files[layout]

    def timer(self, layout: Layout) -> Job:
        """The timer for a layout. It is started once, since warming a JVM takes long."""
        if layout not in self._timers:
            launches = self.ranks(layout, self.command("HostTimer", VECTOR))
            self._timers[layout] = self._jobs.enter_context(Job("jccl", launches))
            # Compiling every kernel takes a minute, and ranks that share cores would need many.
            networked = layout.tcp or layout.cluster
            if self._mix and not (layout.crowded or networked):
                self._timers[layout].ask("mix")
        return self._timers[layout]

    def _gpu_timer(self, series: Series) -> Job:
        layout, key = series.layout, (series.layout, series.setting)
        if key not in self._gpu_timers or self._gpu_timers[key].is_stopped:
            command = self.command("GpuTimer", VECTOR)
            threads: list[Launch] = [([*command, str(layout.ranks)], os.environ)]
            ranks = self.ranks(layout, command) if layout.processes else threads
            settings = {**GPU_QUEUES, **series.environment}
            launches = [(rank, {**environment, **settings}) for rank, environment in ranks]
            timer = Job("jccl", launches, layout.patience)
            self._gpu_timers[key] = self.gpu_jobs.enter_context(timer)
        return self._gpu_timers[key]

    def gpu_init(self) -> Launch:
        return self.command("GpuInit", VECTOR), {**os.environ, **GPU_QUEUES}

    def command(self, main: str, *flags: str) -> list[str]:
        return [self._java, NATIVE, *flags, "-cp", self._classpath, f"io.jccl.bench.{main}"]

    def ranks(self, layout: Layout, command: list[str]) -> list[Launch]:
        shared = {
            **os.environ,
            "JCCL_SIZE": str(layout.ranks),
            "JCCL_SECRET": secrets.token_hex(),
            "JCCL_JOB": secrets.token_hex(8),
            "NCCL_SOCKET_IFNAME": layout.interface,
        }
        if layout.tcp and not layout.on_gpu:
            shared["NCCL_SHM_DISABLE"] = "1"
        if layout.cluster:
            shared["NCCL_COMM_ID"] = f"{layout.cluster.address(0)}:{next(self._ports)}"
        launches: list[Launch] = []
        for rank in range(layout.ranks):
            own = {"JCCL_RANK": str(rank)}
            if layout.tcp and layout.on_gpu:  # As for NCCL.
                own["NCCL_HOSTID"] = f"host{rank}"
            launches.append(([*layout.place(rank), *command], shared | own))
        return launches
