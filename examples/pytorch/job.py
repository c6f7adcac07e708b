"""Helpers for the examples. None of them refers to jccl: `jccl exec` loads it in NCCL's place."""

import argparse
import os

import torch
import torch.distributed as dist


def flags(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backend", default="nccl", help="gloo runs on the CPU")
    parser.add_argument(
        "--eager", action="store_true", help="connect at once, and make new groups by splitting"
    )
    return parser


def join(options: argparse.Namespace, init_method: str = "env://") -> torch.device:
    """Joins the other ranks. If there are fewer GPUs than ranks, the ranks share GPUs."""
    device = torch.device("cpu")
    if options.backend == "nccl":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group(
        options.backend,
        init_method,
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        device_id=device if options.eager else None,
    )
    return device
