"""PyTorch DDP that resumes from its own checkpoint, as --ddp-restarts needs.

Each step's data depends only on the step and the rank, so a run that was interrupted ends
with the same weights as one that was not. Start it with spares.sbatch.
"""

import argparse
import os
import socket
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint", type=Path, help="a file that all nodes can read")
    parser.add_argument("--pause", type=float, default=0, help="seconds after each step")
    arguments = parser.parse_args()
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    line = torch.nn.Linear(2, 1, bias=False, device=device)
    first_step = 0
    if arguments.checkpoint.exists():
        first_step, weights = torch.load(arguments.checkpoint, map_location=device)
        line.load_state_dict(weights)
        if rank == 0:
            sys.stdout.write(f"resuming at step {first_step}\n")
    model = DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(first_step, 30):
        torch.manual_seed(step * world_size + rank)
        inputs = torch.randn(32, 2, device=device)
        targets = 2 * inputs[:, :1] - 3 * inputs[:, 1:]
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()
        if rank == 0 and step % 5 == 4:
            # A node that dies while it writes must not spoil the last checkpoint.
            draft = arguments.checkpoint.with_suffix(".draft")
            torch.save((step + 1, line.state_dict()), draft)
            draft.replace(arguments.checkpoint)
        time.sleep(arguments.pause)

    learnt = line.weight[0].tolist()
    sys.stdout.write(f"rank {rank} of {world_size} on {socket.gethostname()}: weights {learnt}\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
