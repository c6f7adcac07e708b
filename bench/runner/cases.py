"""Lists the cases, in the order of the page. To add one, add an entry to CASES."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .job import KB, MB, Job, Sweep, Transport
from .lifecycle import JcclRecovery, JcclStartup, MpiRecovery, MpiStartup
from .programs import Gloo, JcclPerf, Mpich, Nccl, OpenMpi, Program
from .spark import SparkSum


@dataclass(frozen=True)
class Case:
    table: str  # page.md.in has a placeholder of this name.
    title: str
    job: Job
    ours: Mapping[str, Program]  # Each gets a row, against the fastest of the peers.
    peers: Mapping[str, Program]
    figures: Mapping[str, str] = field(default_factory=dict)  # The page shows these, or else sizes.


# A table shows these sizes, and a mean is taken over them.
HOST_SIZES = (8, KB, 32 * KB, MB, 16 * MB, 128 * MB)
GPU_SIZES = (256, 8 * KB, 256 * KB, 8 * MB, 128 * MB)

SMALL = Sweep(8, MB, factor=2, iterations=200, cycles=3)
LARGE = Sweep(16 * MB, 128 * MB, factor=8, iterations=4, cycles=3)
MIDDLE = Sweep(KB, 16 * MB, factor=2, iterations=30, cycles=3)
COLD = Sweep(KB, MB, factor=32, iterations=20, cycles=1, warm_up=False)
GPU_SWEEP = Sweep(256, 128 * MB, factor=2, iterations=20, cycles=3)

PLAIN = {"plain": JcclPerf()}
ALLOCATE = {"`allocate`": JcclPerf("shared")}
OPEN_MPI = {"Open MPI": OpenMpi()}
MPIS = {**OPEN_MPI, "MPICH": Mpich()}
NCCL = {"NCCL": Nccl()}
NCCL_MODES = {**NCCL, "NCCL windows": Nccl(symmetric_windows=True)}
JCCL_EXEC = {"`jccl exec`": Nccl(on_jccl=True)}


def on_host(title: str, ranks: int, *sweeps: Sweep, collective: str = "all_reduce") -> Case:
    job = Job(ranks, sweeps, collective, in_place=collective == "broadcast", min_cpus=ranks)
    return Case("host", f"{title}, {ranks} ranks", job, PLAIN | ALLOCATE, MPIS)


def in_graph(title: str, ranks: int, collective: str = "all_reduce") -> Case:
    job = Job(ranks, (GPU_SWEEP,), collective, Transport.GPU_THREADS, graph_launches=5)
    return Case(
        "gpu", f"{title}, {ranks} threads, graph", job, {"jccl": JcclPerf("shared")}, NCCL_MODES
    )


def with_job(case: Case, **changes: Any) -> Case:
    return replace(case, job=replace(case.job, **changes))


OTHER_COLLECTIVES = {
    "broadcast": "Broadcast",
    "all_gather": "All-gather",
    "reduce_scatter": "Reduce-scatter",
    "alltoall": "All-to-all",
}

CASES = {
    **{f"all_reduce-{n}": on_host("All-reduce", n, SMALL, LARGE) for n in (2, 8)},
    "broadcast-2": on_host("Broadcast", 2, SMALL, LARGE, collective="broadcast"),
    **{
        f"{collective}-8": on_host(title, 8, MIDDLE, collective=collective)
        for collective, title in OTHER_COLLECTIVES.items()
    },
    "cold": replace(on_host("All-reduce in a new job", 2, COLD), ours=PLAIN),
    "tcp": Case(
        "network",
        "2 ranks, loopback",
        Job(2, (replace(SMALL, iterations=50), LARGE), transport=Transport.LOOPBACK, in_place=True),
        {"jccl": JcclPerf()},
        {**OPEN_MPI, "Gloo": Gloo()},
    ),
    "gigabit": Case(
        "network",
        "4 hosts at 1 Gbit/s",
        Job(4, (Sweep(MB, 16 * MB, 16, iterations=4, cycles=1),), transport=Transport.GIGABIT),
        {
            "jccl": JcclPerf(),
            "`JCCL_COMPRESSION=bf16`": JcclPerf(settings={"JCCL_COMPRESSION": "bf16"}),
        },
        OPEN_MPI,
    ),
    "deterministic": Case(
        "options",
        "4 ranks, loopback",
        Job(4, (replace(MIDDLE, iterations=10),), transport=Transport.LOOPBACK),
        {"`JCCL_DETERMINISTIC=1`": JcclPerf(settings={"JCCL_DETERMINISTIC": "1"})},
        {"default": JcclPerf()},
    ),
    "types": Case(
        "options",
        "2 ranks, shared memory",
        Job(2, (Sweep(KB, MB, 32, iterations=200, cycles=5),)),
        {
            "`float[]`": JcclPerf("array"),
            "bfloat16": JcclPerf(datatype="bfloat16"),
            "float8 E4M3": JcclPerf(datatype="f8e4m3"),
        },
        {"default": JcclPerf()},
    ),
    **{f"gpu-all_reduce-{n}": in_graph("All-reduce", n) for n in (2, 4, 8)},
    "gpu-bfloat16": with_job(in_graph("All-reduce of bfloat16", 4), datatype="bfloat16"),
    **{
        f"gpu-{collective}": in_graph(title, 4, collective)
        for collective, title in (OTHER_COLLECTIVES | {"sendrecv": "Send and receive"}).items()
    },
    # NCCL's kernels for symmetric windows are not a ring.
    "gpu-ring": replace(
        with_job(in_graph("All-reduce by `NCCL_ALGO=Ring`", 4), settings={"NCCL_ALGO": "Ring"}),
        peers=NCCL,
    ),
    **{
        f"gpu-eager-{n}": Case(
            "gpu",
            f"All-reduce, {n} threads, eager",
            Job(n, (replace(GPU_SWEEP, iterations=100),), transport=Transport.GPU_THREADS),
            JCCL_EXEC,
            NCCL_MODES,
        )
        for n in (2, 8)
    },
    "gpu-processes": Case(
        "gpu",
        "All-reduce, 2 processes, eager",
        Job(2, (Sweep(8 * KB, 8 * MB, 32, 20, cycles=1),), transport=Transport.GPU_PROCESSES),
        {"jccl": JcclPerf("shared")},
        NCCL_MODES,
    ),
    "gpu-init": Case(
        "other",
        "2 threads on a GPU",
        Job(2, (replace(COLD, min_bytes=MB),), transport=Transport.GPU_THREADS),
        JCCL_EXEC,
        NCCL,
        {"init_ms": "init and a first call, ms", "gpu_mb": "GPU memory of a rank, MB"},
    ),
    "startup": Case(
        "other",
        "2 ranks",
        Job(2),
        {"jccl": JcclStartup()},
        {"Open MPI": MpiStartup()},
        {"result_ms": "launch to first result, ms", "resident_mb": "memory of a process, MB"},
    ),
    "recovery": Case(
        "other",
        "1 of 4 ranks is killed",
        Job(4),
        {"jccl": JcclRecovery()},
        {"Open MPI with ULFM": MpiRecovery()},
        {"failed_ms": "all have an error, ms", "recovered_ms": "all have a new result, ms"},
    ),
    "spark": Case(
        "other",
        "Spark, 2 executors, loopback",
        Job(2),
        {"jccl": SparkSum("tcp", small_iterations=2001, large_iterations=9)},
        {"`treeAggregate`": SparkSum("spark", small_iterations=101, large_iterations=3)},
        {"8 KB": "a sum of 8 KB, ms", "80 MB": "a sum of 80 MB, ms"},
    ),
}
