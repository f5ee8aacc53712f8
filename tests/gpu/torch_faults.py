"""torch_faults.py FAULT [SECONDS] - PyTorch DDP on NCCL, where the last rank has one fault.

The fault comes in the fifth step of the first attempt. The program ends after that many seconds.
"""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

FAULT_STEP = 5


def take_a_nap():
    time.sleep(3600)


def sum_another_size():
    dist.all_reduce(torch.ones(12345, device="cuda"))


def index_out_of_range():
    """A device-side assert, for which the driver raises an Xid that is the program's own fault."""
    torch.ones(4, device="cuda")[torch.tensor([9], device="cuda")].cpu()


def crash():
    os._exit(1)


def graph_of_a_sum():
    """Its replays move the GPUs, and NCCL tells no profiler of them."""
    graph, numbers = torch.cuda.CUDAGraph(), torch.ones(1024, device="cuda")
    with torch.cuda.graph(graph):
        dist.all_reduce(numbers, dist.ReduceOp.MAX)
    return graph


def is_over(end):
    over = torch.tensor(int(time.monotonic() > end), device="cuda")
    dist.all_reduce(over)
    return bool(over)


def main():
    fault, seconds = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else 3600
    faults = {
        "sleep": take_a_nap,
        "size": sum_another_size,
        "assert": index_out_of_range,
        "crash": crash,
    }
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    is_last = dist.get_rank() == dist.get_world_size() - 1
    is_first_attempt = os.environ.get("DDP_RESTART_COUNT", "0") == "0"
    model = DistributedDataParallel(torch.nn.Linear(256, 256, device="cuda"))
    step, end = 0, time.monotonic() + seconds
    while not is_over(end) or step <= FAULT_STEP:
        step += 1
        if step == FAULT_STEP and is_last and is_first_attempt and fault in faults:
            faults[fault]()
        if step == FAULT_STEP and fault == "graph":
            graph = graph_of_a_sum()
            for _ in range(int(seconds * 20)):
                graph.replay()
                torch.cuda.synchronize()
                time.sleep(0.05)
            del graph
        time.sleep(0.2 if fault == "slow" and is_last else 0.1)
        model(torch.randn(64, 256, device="cuda")).sum().backward()
    print(f"rank {dist.get_rank()} finished", flush=True)
    dist.destroy_process_group()


main()
