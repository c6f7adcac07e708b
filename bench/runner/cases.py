"""Lists the cases, in the order of the page. To add one, add an entry to CASES."""

from dataclasses import replace

from .case import Case, plain_case
from .gpu_cases import GPU_CASES
from .job import KB, MB, RAIL_MBITS, Job, Sweep, Transport, size_name
from .lifecycle import (
    JcclGroup,
    JcclNewJob,
    JcclRecovery,
    JcclStartup,
    MpiNewJob,
    MpiRecovery,
    MpiStartup,
)
from .programs import Gloo, IntelMpi, JcclPerf, Mpich, OpenMpi, Ucc
from .rails import RailShare
from .spark import SparkSum

SMALL = Sweep(8, MB, factor=2, iterations=200, cycles=3)
LARGE = Sweep(16 * MB, 128 * MB, factor=8, iterations=4, cycles=3)
MIDDLE = Sweep(KB, 16 * MB, factor=2, iterations=30, cycles=3)
COLD = Sweep(KB, MB, factor=32, iterations=20, cycles=1, warm_up=False)

PLAIN = {"plain": JcclPerf()}
ALLOCATE = {"`allocate`": JcclPerf("shared")}
OPEN_MPI = {"Open MPI": OpenMpi()}
MPIS = {**OPEN_MPI, "MPICH": Mpich(), "Intel MPI": IntelMpi(), "UCC": Ucc()}


def on_host(title: str, ranks: int, *sweeps: Sweep, collective: str = "all_reduce") -> Case:
    job = Job(ranks, sweeps, collective, in_place=collective == "broadcast", min_cpus=ranks)
    return plain_case("host", f"{title}, {ranks} ranks", job, PLAIN | ALLOCATE, MPIS)


def startup(ranks: int) -> Case:
    return plain_case(
        "other",
        f"{ranks} ranks",
        Job(ranks, min_cpus=ranks),
        {"jccl": JcclStartup()},
        {"Open MPI": MpiStartup()},
        {"result_ms": "launch to first result, ms", "resident_mb": "memory of a process, MB"},
    )


def new_job(ranks: int, size: int) -> Case:
    return plain_case(
        "new_job",
        f"{ranks} ranks, {size_name(size)}",
        Job(ranks, min_cpus=ranks),
        {"jccl": JcclNewJob(size)},
        {"Open MPI": MpiNewJob(size)},
        {
            "first": "calls 2 to 21",
            "early": "calls 100 to 1,000",
            "other_size": "then 20 calls of 8 times the size",
            "other_type": "then 20 maximums of int64",
            "other_collective": "then 20 all-gathers",
            "second": "after 1 s",
            "warm": "after 4 s",
        },
    )


def group(title: str, job: Job) -> Case:
    return plain_case(
        "groups",
        title,
        job,
        {"jccl": JcclGroup("group")},
        {"packed by hand": JcclGroup("packed")},
        {"step": "150 all-reduces of about 1 KB, µs"},
    )


def on_rails(hosts: int, rails: int, congestion_control: str, is_lossy: bool = False) -> Case:
    size = 2 * rails * MB
    sweep = Sweep(size, size, factor=2, iterations=1, cycles=1, warm_up=False)
    rail = "lossy rail" if is_lossy else "rail"
    links = f"each on a {rail} of {RAIL_MBITS} Mbit/s with {congestion_control.upper()}"
    job = Job(hosts * rails, (sweep,), transport=Transport.RAILS, rails=rails)
    if is_lossy:
        job = replace(job, gso_bytes=64 * KB)
    return plain_case(
        "other",
        f"{hosts} hosts of {rails} emulated GPUs, {links}",
        replace(job, congestion_control=congestion_control),
        {"jccl": RailShare()},
        {},
        {"percent": f"an all-reduce of {size // MB} MB, % of the links' sum"},
    )


OTHER_COLLECTIVES = {
    "broadcast": "Broadcast",
    "all_gather": "All-gather",
    "reduce_scatter": "Reduce-scatter",
    "alltoall": "All-to-all",
}

CASES = {
    **{f"all_reduce-{n}": on_host("All-reduce", n, SMALL, LARGE) for n in (2, 8)},
    "all_reduce-16": on_host("All-reduce", 16, MIDDLE),
    "broadcast-2": on_host("Broadcast", 2, SMALL, LARGE, collective="broadcast"),
    **{
        f"{collective}-{n}": on_host(title, n, MIDDLE, collective=collective)
        for collective, title in OTHER_COLLECTIVES.items()
        for n in (8, 16)
    },
    "cold": replace(on_host("All-reduce in a new job", 2, COLD), ours=PLAIN),
    "new-job-2": new_job(2, 8),
    "new-job-8": new_job(8, 8 * KB),
    **{f"group-{n}": group(f"{n} ranks, shared memory", Job(n, min_cpus=n)) for n in (2, 8)},
    "group-tcp": group("2 ranks, loopback", Job(2, transport=Transport.LOOPBACK)),
    "tcp": plain_case(
        "network",
        "2 ranks, loopback",
        Job(2, (replace(SMALL, iterations=50), LARGE), transport=Transport.LOOPBACK, in_place=True),
        {"jccl": JcclPerf()},
        {**OPEN_MPI, "Gloo": Gloo()},
    ),
    "gigabit": plain_case(
        "network",
        "4 hosts at 1 Gbit/s",
        Job(4, (Sweep(MB, 16 * MB, 16, iterations=4, cycles=1),), transport=Transport.GIGABIT),
        {
            "jccl": JcclPerf(),
            "`JCCL_COMPRESSION=bf16`": JcclPerf(settings={"JCCL_COMPRESSION": "bf16"}),
        },
        OPEN_MPI,
    ),
    "deterministic": plain_case(
        "options",
        "4 ranks, loopback",
        Job(4, (replace(MIDDLE, iterations=10),), transport=Transport.LOOPBACK),
        {"`JCCL_DETERMINISTIC=1`": JcclPerf(settings={"JCCL_DETERMINISTIC": "1"})},
        {"default": JcclPerf()},
    ),
    "types": plain_case(
        "options",
        "2 ranks, shared memory",
        Job(2, (Sweep(KB, MB, 32, iterations=200, cycles=5),)),
        {
            "`float[]`": JcclPerf("array"),
            "bfloat16": JcclPerf(datatype="bfloat16"),
            "float16": JcclPerf(datatype="half"),
            "float8 E4M3": JcclPerf(datatype="f8e4m3"),
        },
        {"default": JcclPerf()},
    ),
    **GPU_CASES,
    **{
        f"rails-{hosts}x{rails}{suffix}": on_rails(hosts, rails, congestion_control)
        for suffix, congestion_control in (("", "cubic"), ("-bbr", "bbr"))
        for hosts, rails in ((2, 8), (4, 4))
    },
    "rails-4x4-lossy": on_rails(4, 4, "cubic", is_lossy=True),
    "startup": startup(2),
    "startup-8": startup(8),
    "recovery": plain_case(
        "other",
        "1 of 4 ranks is killed",
        Job(4),
        {"jccl": JcclRecovery()},
        {"Open MPI with ULFM": MpiRecovery()},
        {"failed_ms": "all have an error, ms", "recovered_ms": "all have a new result, ms"},
    ),
    "spark": plain_case(
        "other",
        "Spark, 2 executors, loopback",
        Job(2),
        {"jccl": SparkSum("tcp", small_iterations=2001, large_iterations=9)},
        {"`treeAggregate`": SparkSum("spark", small_iterations=101, large_iterations=3)},
        {"8 KB": "a sum of 8 KB, ms", "80 MB": "a sum of 80 MB, ms"},
    ),
}
