"""Accelerate with one task per GPU, and no "accelerate launch" or configuration file.

Start it with accelerate.sbatch, or:

    srun --ddp=on -N2 --ntasks-per-node=2 python train_accelerate.py
"""

import socket
import sys

import torch
from accelerate import Accelerator  # type: ignore[import-untyped]
from torch.utils.data import DataLoader, TensorDataset


def main() -> None:
    # Without GPUs, Accelerate forms a world only if it is told to use the CPU.
    accelerator = Accelerator(cpu=not torch.cuda.is_available())

    torch.manual_seed(0)
    data = torch.randn(1024, 2)
    loader = DataLoader(TensorDataset(data, 2 * data[:, :1] - 3 * data[:, 1:]), batch_size=16)
    line = torch.nn.Linear(2, 1, bias=False)
    optimizer = torch.optim.SGD(line.parameters(), lr=0.1)
    model, optimizer, loader = accelerator.prepare(line, optimizer, loader)
    for inputs, targets in loader:
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()

    who = f"rank {accelerator.process_index} of {accelerator.num_processes}"
    sys.stdout.write(f"{who} on {socket.gethostname()}: weights {line.weight[0].tolist()}\n")
    accelerator.end_training()


if __name__ == "__main__":
    main()
