"""Lightning with one task per GPU. Start it with lightning.sbatch, or:

srun --ddp=on -N2 --ntasks-per-node=2 python train_lightning.py
"""

import argparse
import os
import socket
import sys

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

# Lightning wants to be told the layout, and refuses one that is not the step's.
NODES = int(os.environ.get("NNODES", 1))
RANKS_PER_NODE = int(os.environ.get("LOCAL_WORLD_SIZE", 1))


class Line(lightning.LightningModule):
    def __init__(self, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.line = torch.nn.Linear(2, 1, bias=False)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        inputs, targets = batch
        loss = torch.nn.functional.mse_loss(self.line(inputs), targets)
        self.log("loss", loss, sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=self.learning_rate)


def fit(learning_rate: float, devices: int = RANKS_PER_NODE) -> float:
    """Trains a new model on all ranks, and returns its last loss."""
    torch.manual_seed(0)
    inputs = torch.randn(1024, 2)
    data = TensorDataset(inputs, 2 * inputs[:, :1] - 3 * inputs[:, 1:])
    model = Line(learning_rate)
    trainer = lightning.Trainer(
        strategy="ddp",
        num_nodes=NODES,
        devices=devices,
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, DataLoader(data, batch_size=16))

    who = f"rank {trainer.global_rank} of {trainer.world_size} on {socket.gethostname()}"
    sys.stdout.write(f"{who}: weights {model.line.weight[0].tolist()}\n")
    return float(trainer.callback_metrics["loss"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a line with Lightning.")
    parser.add_argument("--lr", type=float, default=0.1, help="the learning rate")
    parser.add_argument("--devices", type=int, default=RANKS_PER_NODE, help="ranks on each node")
    arguments = parser.parse_args()
    sys.stdout.write(f"loss {fit(arguments.lr, arguments.devices)}\n")


if __name__ == "__main__":
    main()
