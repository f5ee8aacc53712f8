"""JAX with one task per GPU and each batch spread over all of them.

Start it with jax.sbatch, or:

    srun --ddp=on -N2 --ntasks-per-node=2 python train_jax.py
"""

# Parts of JAX have no type annotations.
# mypy: allow-untyped-calls

import os
import socket
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def loss(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    targets = 2 * inputs[:, 0] - 3 * inputs[:, 1]
    return jnp.mean((inputs @ weights - targets) ** 2)


@jax.jit
def step(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    gradient: jax.Array = jax.grad(loss)(weights, inputs)
    return weights - 0.1 * gradient


def main() -> None:
    if "SLURM_JOB_ID" in os.environ:
        jax.distributed.initialize()
    else:  # under ddp-run without Slurm, where JAX does not look for RANK itself
        jax.distributed.initialize(
            num_processes=int(os.environ["WORLD_SIZE"]),
            process_id=int(os.environ["RANK"]),
            local_device_ids=int(os.environ["LOCAL_RANK"]),
        )
    rank, world_size = jax.process_index(), jax.process_count()
    by_row = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))

    random = np.random.default_rng(rank)
    weights = jnp.zeros(2)
    for _ in range(20):
        rows = random.standard_normal((32, 2), dtype=np.float32)
        weights = step(weights, jax.make_array_from_process_local_data(by_row, rows))

    who = f"rank {rank} of {world_size} on {socket.gethostname()}"
    sys.stdout.write(f"{who}: weights {weights.tolist()}\n")
    jax.distributed.shutdown()


if __name__ == "__main__":
    main()
