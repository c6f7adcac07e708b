"""Times a float32 all-reduce on PyTorch's Gloo backend as jccl perf times jccl.

The flags, the loop and the output are those of sweep.h. Gloo works only in place, so -P is needed.
"""

import argparse
import multiprocessing
import sys
import time
from itertools import cycle, islice
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist

ELEMENT_BYTES = 4
MAX_WINDOWS = 1024
MAX_WARM_UP_BYTES = 2 << 20
MAX_WARM_UP_CALLS = 1000
SWEEP_WARM_UP_SECONDS = 0.5
SIZE_WARM_UP_SECONDS = 0.03


def max_over_ranks(value: float) -> float:
    values = torch.tensor([value], dtype=torch.float64)
    dist.all_reduce(values, op=dist.ReduceOp.MAX)
    return float(values.item())


def warm_up_size(buffer: torch.Tensor, size: int) -> None:
    window = buffer[: size // ELEMENT_BYTES]
    left, batch = min(MAX_WARM_UP_BYTES // size, MAX_WARM_UP_CALLS), 1
    start = time.perf_counter()
    while left > 0 and max_over_ranks(time.perf_counter() - start) < SIZE_WARM_UP_SECONDS:
        for _ in range(min(batch, left)):
            dist.all_reduce(window)
        left, batch = left - batch, 2 * batch


def warm_up_sweep(buffer: torch.Tensor, max_bytes: int) -> None:
    dist.all_reduce(buffer)
    start = time.perf_counter()
    while max_over_ranks(time.perf_counter() - start) < SWEEP_WARM_UP_SECONDS:
        size = min(max_bytes, MAX_WARM_UP_BYTES)
        while size >= ELEMENT_BYTES:
            warm_up_size(buffer, size)
            size //= 4


def time_calls(buffer: torch.Tensor, size: int, iterations: int) -> float:
    count = size // ELEMENT_BYTES
    windows = min(len(buffer) // count, iterations, MAX_WINDOWS)
    calls = list(islice(cycle(buffer[: windows * count].split(count)), iterations))
    dist.all_reduce(calls[0])
    dist.barrier()
    start = time.perf_counter()
    for window in calls:
        dist.all_reduce(window)
    return max_over_ranks((time.perf_counter() - start) / iterations)


def run_rank(rank: int, options: argparse.Namespace, store: str) -> None:
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=options.g)
    buffer = torch.rand(options.e // ELEMENT_BYTES)
    if options.w:
        warm_up_sweep(buffer, options.e)
    for _ in range(options.N):
        size = options.b
        while size <= options.e:
            if options.w and size <= MAX_WARM_UP_BYTES:
                warm_up_size(buffer, size)
            seconds = time_calls(buffer, size, options.n)
            if rank == 0:
                print(f"@ {size} {seconds * 1e6:.4f}", flush=True)
            size *= options.f
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collective", choices=["all_reduce"])
    parser.add_argument("-d", choices=["float"])
    parser.add_argument("-P", action="store_true", required=True)
    for flag in "befnNwg":
        parser.add_argument(f"-{flag}", type=int, required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        # The ranks are forked, since importing PyTorch takes seconds.
        fork = multiprocessing.get_context("fork").Process
        ranks = [
            fork(target=run_rank, args=(rank, options, f"{folder}/store"))
            for rank in range(options.g)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    sys.exit(any(rank.exitcode for rank in ranks))


if __name__ == "__main__":
    main()
