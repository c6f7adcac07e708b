"""Runs a psum across the processes of one machine, each with one device.

jccl run -n 2 jccl exec python psum.py
"""

import argparse
import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=29517, help="the port of JAX's coordinator")
parser.add_argument("--gpus", type=int, default=1, help="how many GPUs the ranks are spread over")
options = parser.parse_args()
rank, size = int(os.environ["JCCL_RANK"]), int(os.environ["JCCL_SIZE"])

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that ranks can share a GPU
address = f"127.0.0.1:{options.port}"
jax.distributed.initialize(
    address, size, rank, local_device_ids=[rank % options.gpus], coordinator_bind_address=address
)

mesh, by_rank = Mesh(np.array(jax.devices()), ("ranks",)), PartitionSpec("ranks")
psum = jax.jit(
    jax.shard_map(
        lambda x: jax.lax.psum(x, "ranks"), mesh=mesh, in_specs=by_rank, out_specs=by_rank
    )
)
ramp = np.arange(1000, dtype=np.float32)
total = psum(jax.make_array_from_process_local_data(NamedSharding(mesh, by_rank), ramp + rank))
np.testing.assert_array_equal(total.addressable_data(0), size * ramp + sum(range(size)))
print(f"rank {rank} of {size}: psum on {jax.default_backend()} ok")
