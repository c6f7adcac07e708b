"""Trains a small transformer with DDP and with FSDP, and prints the losses and step times as JSON.

The data is seeded, so a run with NCCL and one with jccl can be compared:
    jccl exec torchrun --nproc-per-node 2 train.py
"""

import json
import statistics
import time

import job
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

TOKENS, WIDTH, HEADS, LAYERS, LENGTH, BATCH = 256, 256, 4, 4, 64, 16


def transformer() -> nn.Sequential:
    torch.manual_seed(0)
    layers = [
        nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True, norm_first=True)
        for _ in range(LAYERS)
    ]
    return nn.Sequential(nn.Embedding(TOKENS, WIDTH), *layers, nn.Linear(WIDTH, TOKENS))


def distribute(model: nn.Sequential, mode: str, device: torch.device) -> nn.Module:
    if mode == "ddp":
        return DistributedDataParallel(model)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for layer in list(model)[1:-1]:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train(mode: str, steps: int, device: torch.device) -> dict[str, object]:
    """The model learns a fixed substitution of tokens, from different samples on each rank."""
    model = distribute(transformer().to(device), mode, device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    samples = torch.Generator().manual_seed(dist.get_rank())
    losses, seconds = [], []
    for _ in range(steps):
        tokens = torch.randint(TOKENS, (BATCH, LENGTH), generator=samples).to(device)
        start = time.perf_counter()
        loss = nn.functional.cross_entropy(model(tokens).transpose(1, 2), (7 * tokens + 3) % TOKENS)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(total := loss.detach())
        losses.append(total.item() / dist.get_world_size())
        seconds.append(time.perf_counter() - start)
    return {"mode": mode, "stepMillis": 1000 * statistics.median(seconds), "losses": losses}


def main() -> None:
    parser = job.flags(__doc__)
    parser.add_argument("--modes", nargs="+", choices=["ddp", "fsdp"], default=["ddp", "fsdp"])
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args()
    device = job.join(options)
    for mode in options.modes:
        result = train(mode, options.steps, device)
        if dist.get_rank() == 0:
            print(json.dumps(result), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
