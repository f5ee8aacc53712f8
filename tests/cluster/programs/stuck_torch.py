"""All-reduces for ever. A rank falls asleep once the file sleep.RANK exists."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist


def take_a_nap():
    Path("napping").touch()
    time.sleep(3600)


def train(rank):
    while True:
        if Path(f"sleep.{rank}").exists():
            take_a_nap()
        dist.all_reduce(torch.ones(1000))
        Path(f"ready.{rank}").touch()
        time.sleep(0.1)


rank = int(os.environ.get("RANK", os.environ["SLURM_PROCID"]))
size = int(os.environ.get("WORLD_SIZE", os.environ["SLURM_NTASKS"]))
dist.init_process_group("gloo", rank=rank, world_size=size)
train(rank)
