"""One rank that times float32 all-reduce (in place) on PyTorch's Gloo backend.

usage: python gloo_perf.py RANK RANKS STORE_FILE
Each line of standard input lists sizes. The answer has a line for each, with bytes and
microseconds (median of 7 batches of about 30 ms, slowest rank), and then "end".
"""

import statistics
import sys
import time

import torch
import torch.distributed as dist

BATCHES = 7
BATCH_SECONDS = 0.03


def seconds_each(tensor: torch.Tensor, calls: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor)
    each = torch.tensor([(time.perf_counter() - start) / calls], dtype=torch.float64)
    dist.all_reduce(each, op=dist.ReduceOp.MAX)
    return float(each.item())


def microseconds(size: int) -> float:
    tensor = torch.zeros(size // 4)  # Anything else overflows when summed in place again and again.
    seconds_each(tensor, 1)
    calls = 1
    while (each := seconds_each(tensor, calls)) * calls < BATCH_SECONDS / 4:
        calls *= 4
    calls = max(1, round(BATCH_SECONDS / each))
    return statistics.median(seconds_each(tensor, calls) for _ in range(BATCHES)) * 1e6


def main() -> None:
    rank, ranks, store = sys.argv[1:]
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=int(rank), world_size=int(ranks))
    for line in sys.stdin:
        for size in line.split():
            print(f"{size} {microseconds(int(size)):.4f}")
        print("end", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
