"""An all-reduce under a launcher, or with "spawn" in two workers of its own."""

import os
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def work(rank: int = -1, size: int = -1) -> None:
    dist.init_process_group("gloo", rank=rank, world_size=size)
    total = torch.tensor(dist.get_rank())
    dist.all_reduce(total)
    os.write(1, b"rank %d of %d: sum %d\n" % (dist.get_rank(), dist.get_world_size(), total))
    dist.destroy_process_group()


if __name__ == "__main__" and sys.argv[1:] == ["spawn"]:
    os.environ.setdefault("MASTER_ADDR", "localhost")
    os.environ.setdefault("MASTER_PORT", "12355")
    mp.spawn(work, args=(2,), nprocs=2)
elif __name__ == "__main__":
    work()
