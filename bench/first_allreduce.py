"""An env:// program that prints the time at which its first all-reduce ends."""

import sys
import time

import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    total = torch.ones(1)
    dist.all_reduce(total)
    ended = time.time()
    if total.item() != dist.get_world_size():
        sys.exit("wrong sum")
    sys.stdout.write(f"reduced at {ended};\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
