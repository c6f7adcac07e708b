"""Makes each call of torch.distributed and checks its result.

jccl exec torchrun --nproc-per-node 2 collectives.py
"""

import job
import torch
import torch.distributed as dist

PART = 1001

options = job.flags(__doc__).parse_args()
device = job.join(options)
rank, size = dist.get_rank(), dist.get_world_size()
ranks = range(size)
last, previous, following = size - 1, (rank - 1) % size, (rank + 1) % size


def data(owner: int) -> torch.Tensor:
    """Returns one row for each rank, of integers that are small enough to add exactly."""
    return (torch.arange(size * PART, device=device).reshape(size, PART) % 11 + owner).float()


def check(name: str, found: object, expected: object) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=0, msg=lambda why: f"{name}: {why}")
    if rank == 0:
        print(name, "ok", flush=True)


mine, all_data = data(rank), torch.stack([data(owner) for owner in ranks])


def reductions() -> None:
    results = {
        dist.ReduceOp.SUM: all_data.sum(0),
        dist.ReduceOp.PRODUCT: all_data.prod(0),
        dist.ReduceOp.MIN: data(0),
        dist.ReduceOp.MAX: data(last),
    }
    for op, expected in results.items():
        dist.all_reduce(out := data(rank), op)
        check(f"all_reduce {op.name}", out, expected)
    for dtype in torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.double:
        dist.all_reduce(out := mine.to(dtype), async_op=True).wait()
        check(f"all_reduce {dtype}", out, all_data.sum(0).to(dtype))
    dist.reduce(out := data(rank), dst=0)
    if rank == 0:
        check("reduce", out, all_data.sum(0))
    dist.reduce_scatter(out := torch.empty_like(mine[0]), list(mine))
    check("reduce_scatter", out, all_data.sum(0)[rank])
    dist.reduce_scatter_tensor(out := torch.empty_like(mine[0]), mine.flatten())
    check("reduce_scatter_tensor", out, all_data.sum(0)[rank])


def copies() -> None:
    dist.broadcast(out := data(rank), src=last)
    check("broadcast", out, data(last))
    dist.all_gather(parts := list(torch.empty_like(all_data)), mine)
    check("all_gather", parts, list(all_data))
    dist.all_gather_into_tensor(out := torch.empty_like(all_data).flatten(), mine.flatten())
    check("all_gather_into_tensor", out, all_data.flatten())
    parts = list(torch.empty_like(all_data))
    dist.gather(mine, parts if rank == 0 else None, dst=0)
    if rank == 0:
        check("gather", parts, list(all_data))
    dist.scatter(out := torch.empty_like(mine[0]), list(mine) if rank == last else None, src=last)
    check("scatter", out, data(last)[rank])
    dist.all_to_all_single(out := torch.empty_like(mine), mine)
    check("all_to_all_single", out, all_data[:, rank])
    dist.all_to_all(parts := list(torch.empty_like(mine)), list(mine))
    check("all_to_all", parts, list(all_data[:, rank]))

    # Rank r gets r elements from everyone, so rank 0 gets none.
    out = mine.new_empty(rank * size)
    dist.all_to_all_single(out, torch.cat([mine[r, :r] for r in ranks]), [rank] * size, list(ranks))
    check("all_to_all_single, uneven", out, all_data[:, rank, :rank].flatten())

    dist.all_gather_object(objects := [None] * size, {"rank": rank})
    check("all_gather_object", objects, [{"rank": r} for r in ranks])


def transfers() -> None:
    if rank == last:
        dist.send(mine, dst=0)
    elif rank == 0:
        dist.recv(out := torch.empty_like(mine), src=last)
        check("send and recv", out, data(last))
    out = torch.empty_like(mine)
    calls = [dist.P2POp(dist.isend, mine, following), dist.P2POp(dist.irecv, out, previous)]
    for work in dist.batch_isend_irecv(calls):
        work.wait()
    check("batch_isend_irecv", out, data(previous))


def groups() -> None:
    for members in [0], [0, last]:
        group = dist.new_group(members)
        if rank in members:
            dist.all_reduce(out := data(rank), group=group)
            check(f"new_group {members}", out, all_data[members].sum(0))
    dist.barrier()


def gpu_only() -> None:
    dist.all_reduce(out := mine * size, dist.ReduceOp.AVG)
    check("all_reduce AVG", out, all_data.sum(0))
    for factor in 2.0, torch.tensor([2.0], device=device):
        dist.all_reduce(out := data(rank), dist._make_nccl_premul_sum(factor))
        check(f"all_reduce, times a {type(factor).__name__}", out, 2 * all_data.sum(0))
    graph, out = torch.cuda.CUDAGraph(), data(rank)
    with torch.cuda.graph(graph):
        dist.all_reduce(out)
    graph.replay()
    graph.replay()
    check("all_reduce in a CUDA graph", out, size * all_data.sum(0))


reductions()
copies()
transfers()
groups()
if device.type == "cuda":
    gpu_only()
dist.destroy_process_group()
