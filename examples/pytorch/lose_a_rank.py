"""Kills one of two ranks in a loop, and shows the error that the other gets.

It starts the ranks itself, since torchrun would end the survivor too:
    jccl exec python lose_a_rank.py
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import time

import job
import torch
import torch.distributed as dist


def run(rank: int, options: argparse.Namespace, folder: str) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
    # Otherwise PyTorch's watchdog ends the process, with the same text, after a minute's pause.
    os.environ.update(TORCH_NCCL_ASYNC_ERROR_HANDLING="0", TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC="10")
    data = torch.zeros(1000, device=job.join(options, f"file://{folder}/store"))
    start = time.monotonic()
    try:
        for step in range(100):
            if step == 5:
                start = time.monotonic()
                if rank == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
            dist.all_reduce(data)
            data.cpu()  # waits for the GPU; after a failure, until PyTorch's watchdog has seen it
    except RuntimeError as error:
        print(f"rank {rank}, after {time.monotonic() - start:.2f} s: {error}", flush=True)
        dist.distributed_c10d._abort_process_group()
    else:
        sys.exit("no error was raised")


def main() -> None:
    options = job.flags(__doc__).parse_args()
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        ranks = [spawn.Process(target=run, args=(rank, options, folder)) for rank in range(2)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(ranks[0].exitcode)


if __name__ == "__main__":
    main()
