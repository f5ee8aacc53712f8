#!/usr/bin/python3 -S
"""One task on each node starts a worker for each of its GPUs. WORLD_SIZE counts the workers."""

import multiprocessing
import os

from ranks import train

env = os.environ
gpus = len(env["CUDA_VISIBLE_DEVICES"].split(","))
world = (int(env["WORLD_SIZE"]), env["MASTER_ADDR"], int(env["MASTER_PORT"]))
first = int(env["SLURM_NODEID"]) * gpus
workers = [multiprocessing.Process(target=train, args=(first + n, *world)) for n in range(gpus)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
raise SystemExit(any(worker.exitcode for worker in workers))
