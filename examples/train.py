"""PyTorch DDP through env://, with nothing in it that knows Slurm.

Every rank fits a line to data of its own, and all end with the same weights.
Start it with pytorch.sbatch or torchrun.sbatch, or:

    srun --ddp=on -N3 --ntasks-per-node=2 python train.py
"""

import os
import socket
import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
    else:
        device = torch.device("cpu")
        dist.init_process_group("gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(rank)
    line = torch.nn.Linear(2, 1, bias=False, device=device)
    model = DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(20):
        inputs = torch.randn(32, 2, device=device)
        targets = 2 * inputs[:, :1] - 3 * inputs[:, 1:]
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()

    weights = line.weight[0].tolist()
    # One write for the whole line, so that the ranks' lines do not mix.
    sys.stdout.write(f"rank {rank} of {world_size} on {socket.gethostname()}: weights {weights}\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
