"""Lists the cases on one GPU. A process takes a second to start, so one run fills many rows."""

from collections.abc import Mapping
from dataclasses import replace

from .case import Case, View
from .gpu_programs import FIRST_BATCH, JcclExec, Nccl, PcieCopies, TcpStreams
from .job import KB, MB, Job, Sweep, Task, Transport
from .programs import JcclPerf, Program

RANKS = (2, 4, 8)
STANDARD_SIZES = (256, 8 * KB, 256 * KB, 8 * MB, 128 * MB)
# Protocols change between 8 KB and 1 MB, so several of these sizes are just above a power of two.
SIZES_BETWEEN = (2, 18, 36, 64, 72, 144, 288, 512, 576, 1024, 3 * 1024, 25 * 1024)
SIZES = tuple(sorted((*STANDARD_SIZES, *(size * KB for size in SIZES_BETWEEN))))
LINK_SIZES = (8 * KB, 256 * KB, 8 * MB, 32 * MB)
TCP_SIZES = (8 * KB, 256 * KB, 2 * MB, 16 * MB)

AS_SEPARATE_GPUS = {"JCCL_AS_SEPARATE_GPUS": "1"}
# vLLM sets these in model_executor/layers/batch_invariant.py.
BATCH_INVARIANT = {
    "NCCL_LAUNCH_MODE": "GROUP",
    "NCCL_COLLNET_ENABLE": "0",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_P2P_NET_DISABLE": "1",
    "NCCL_MIN_NCHANNELS": "1",
    "NCCL_MAX_NCHANNELS": "1",
    "NCCL_PROTO": "Simple",
    "NCCL_ALGO": "allreduce:tree",
    "NCCL_NTHREADS": "1",
    "NCCL_SOCKET_NTHREADS": "1",
}

JCCL = {"jccl": JcclExec(AS_SEPARATE_GPUS)}
NCCL = {"NCCL": Nccl()}
NCCL_MODES = {**NCCL, "NCCL windows": Nccl(on_windows=True)}

EAGER = Task("eager/", SIZES, "eager", warm_up_calls=20_000)
IN_GRAPHS = (
    ("All-reduce", "all_reduce", "float"),
    ("Broadcast", "broadcast", "float"),
    ("All-gather", "all_gather", "float"),
    ("Reduce-scatter", "reduce_scatter", "float"),
    ("All-to-all", "alltoall", "float"),
    ("Send and receive", "sendrecv", "float"),
    ("All-reduce of bfloat16", "all_reduce", "bfloat16"),
    ("Reduce-scatter of bfloat16", "reduce_scatter", "bfloat16"),
)


def threads(ranks: int, *tasks: Task, settings: Mapping[str, str] | None = None) -> Job:
    return Job(ranks, transport=Transport.GPU_THREADS, tasks=tasks, settings=settings or {})


def view(table: str, title: str, prefix: str = "") -> View:
    return View(table, title, prefix, STANDARD_SIZES)


def one_row(
    table: str,
    title: str,
    job: Job,
    ours: Mapping[str, Program] = JCCL,
    peers: Mapping[str, Program] = NCCL,
) -> Case:
    return Case(title, job, ours, peers, (view(table, title),))


def warm(ranks: int) -> Case:
    """The eager calls come first, so that each of their sizes is new to the process."""
    tasks = [EAGER]
    views = [
        view("gpu_eager", f"Warm, {ranks} ranks", EAGER.prefix),
        view(
            "gpu_eager", f"Just after the size changes, {ranks} ranks", FIRST_BATCH + EAGER.prefix
        ),
    ]
    for title, collective, datatype in IN_GRAPHS:
        prefix, is_all_reduce = f"{collective}/{datatype}/", collective == "all_reduce"
        tasks.append(Task(prefix, SIZES, "graph", collective, datatype, on_windows=is_all_reduce))
        table = "gpu_all_reduce" if is_all_reduce else "gpu_collectives"
        views.append(view(table, f"{title}, {ranks} ranks", prefix))
    title = f"Eager all-reduces, and every collective in graphs, {ranks} ranks"
    return Case(title, threads(ranks, *tasks), JCCL, NCCL_MODES, tuple(views))


def cold(ranks: int) -> Case:
    job = threads(ranks, Task("", SIZES, "eager", calls=20, large_calls=20, batches=1))
    title = f"A new process's first 20 calls, {ranks} ranks"
    costs = {"init_ms": "init and a first call, ms", "gpu_mb": "GPU memory of a rank, MB"}
    views = view("gpu_eager", title), View("gpu_costs", f"{ranks} ranks", figures=costs)
    return Case(title, job, JCCL, NCCL, views)


def batch_invariant(ranks: int) -> Case:
    sizes = tuple(size for size in SIZES if size <= MB or size in STANDARD_SIZES)
    job = threads(ranks, Task("", sizes, datatype="bfloat16"), settings=BATCH_INVARIANT)
    return one_row("gpu_settings", f"vLLM's batch-invariant settings, bfloat16, {ranks} ranks", job)


def through_host() -> Case:
    task = Task("", tuple(sorted((*LINK_SIZES, 64 * KB, MB))))
    job = threads(2, task, settings={"NCCL_P2P_DISABLE": "1"})
    title = "2 ranks, `NCCL_P2P_DISABLE=1`"
    return Case(
        title, job, JCCL, {"copies": PcieCopies()}, (View("gpu_link", title, "", LINK_SIZES),)
    )


def over_tcp(sockets: int) -> Case:
    """The calls before the first size let the JIT compile the proxy."""
    tasks = [
        Task(f"{collective}/", TCP_SIZES, collective=collective, warm_up_calls=10_000)
        for collective in ("all_reduce", "sendrecv")
    ]
    settings = {
        "NCCL_P2P_DISABLE": "1",
        "NCCL_SHM_DISABLE": "1",
        "NCCL_SOCKET_NTHREADS": str(sockets),
    }
    setting = f"`NCCL_SOCKET_NTHREADS={sockets}`"
    views = (
        View("gpu_tcp", f"All-reduce, {setting}", tasks[0].prefix, TCP_SIZES),
        View("gpu_tcp", f"Send and receive, {setting}", tasks[1].prefix, TCP_SIZES),
    )
    job = threads(2, *tasks, settings=settings)
    peers = {"plain TCP": TcpStreams(sockets)}
    return Case(f"2 ranks joined by TCP on loopback, {setting}", job, JCCL, peers, views)


def beside_products(ranks: int) -> Case:
    """Eight ranks get NCCL's 16 blocks each, since 32 would leave no SM for the products."""
    task = Task("", (25 * MB,), "beside_products", large_calls=48, warm_up_calls=100)
    job = threads(ranks, task, settings={"NCCL_MAX_CTAS": "16"} if ranks > 4 else None)
    figures = {"slowdown": "slow-down of matrix products beside all-reduces, as a factor"}
    views = (View("gpu_costs", f"{ranks} ranks", figures=figures),)
    return Case(f"Matrix products beside all-reduces, {ranks} ranks", job, JCCL, NCCL, views)


def processes() -> Case:
    """NCCL takes milliseconds for each call here, so the batches are few and short."""
    sizes = tuple(sorted((*STANDARD_SIZES, 16 * MB)))
    task = Task("", sizes, "eager", calls=20, batches=3, on_windows=True)
    job = Job(2, transport=Transport.GPU_PROCESSES, tasks=(task,))
    title = "2 processes that share the GPU, eager"
    return one_row("gpu_settings", title, job, {"jccl": JcclExec()}, NCCL_MODES)


def java_and_c(title: str, peer: str, settings: Mapping[str, str]) -> Case:
    """jccl perf's calls cycle through its buffers, so they are short enough to stay in cache."""
    sweep = Sweep(256, 8 * MB, factor=32, iterations=EAGER.calls, cycles=EAGER.batches)
    task = replace(EAGER, prefix="", sizes=tuple(sweep.sizes()))
    job = replace(threads(4, task, settings=settings), sweeps=(sweep,))
    return one_row("gpu_java", title, job, {"jccl": JcclPerf("shared")}, {peer: JcclExec()})


def forced(algorithm: str, ranks: int) -> Case:
    job = threads(ranks, Task("", SIZES), settings={"NCCL_ALGO": algorithm})
    return one_row("gpu_settings", f"`NCCL_ALGO={algorithm}`, {ranks} ranks", job)


GPU_CASES = {
    **{f"gpu-{n}": warm(n) for n in RANKS},
    **{f"gpu-cold-{n}": cold(n) for n in RANKS},
    **{f"gpu-vllm-{n}": batch_invariant(n) for n in RANKS},
    **{f"gpu-{name.lower()}-{n}": forced(name, n) for name in ("Ring", "Tree") for n in RANKS},
    "gpu-processes-2": processes(),
    "gpu-host-2": through_host(),
    **{f"gpu-tcp-{sockets}": over_tcp(sockets) for sockets in (1, 2, 4)},
    **{f"gpu-products-{n}": beside_products(n) for n in RANKS},
    "gpu-java-4": java_and_c("The Java API, 4 ranks", "the C API", AS_SEPARATE_GPUS),
    "gpu-fused-4": java_and_c("One fused launch, 4 plain threads", "separate launches", {}),
}
