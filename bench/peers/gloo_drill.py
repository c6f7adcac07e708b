"""All ranks of a job on PyTorch's Gloo backend in which a rank goes wrong.

usage: python gloo_drill.py FAULT VICTIM TIMEOUT_SECONDS RANKS STORE_FILE
runner/drill.py describes its lines. Gloo cannot shrink, so a rank that fails exits.
"""

import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

COUNT = 8192
WARM_CALLS = 100


def say(event: str, text: str = "") -> None:
    head = f"@ {event} {dist.get_rank()} {os.getpid()} {time.monotonic_ns()}"
    os.write(sys.stdout.fileno(), f"{head} {' '.join(text.split())}\n".encode())


def all_reduce(count: int = COUNT, op: dist.ReduceOp = dist.ReduceOp.SUM) -> bool:
    """Returns whether the result is the sum."""
    tensor = torch.ones(count)
    dist.all_reduce(tensor, op)
    return bool((tensor == dist.get_world_size()).all())


def go_wrong(fault: str, is_victim: bool) -> bool:
    if fault == "count":
        return all_reduce(count=COUNT // 2 if is_victim else COUNT)
    if fault == "op":
        return all_reduce(op=dist.ReduceOp.MAX if is_victim else dist.ReduceOp.SUM)
    while True:
        all_reduce()


def run(rank: int, fault: str, victim: str, seconds: str, ranks: str, store: str) -> None:
    timeout = timedelta(seconds=int(seconds)) or None
    dist.init_process_group("gloo", f"file://{store}", timeout, int(ranks), rank)
    for _ in range(WARM_CALLS):
        all_reduce()
    say("ready")
    try:
        is_right = go_wrong(fault, rank == int(victim))
    except RuntimeError as error:
        say("failed", f"{type(error).__name__}: {error}")
        say("done")
    else:
        say("returned", "right" if is_right else "wrong")
        say("done")
        signal.pause()  # To exit would be a second fault.


def main() -> None:
    """Forks the ranks, since importing PyTorch takes seconds."""
    torch.set_num_threads(1)
    fork = multiprocessing.get_context("fork").Process
    ranks = [
        fork(target=run, args=(rank, *sys.argv[1:]), daemon=True)
        for rank in range(int(sys.argv[4]))
    ]
    for rank in ranks:
        rank.start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for rank in ranks:
        rank.join()


if __name__ == "__main__":
    main()
