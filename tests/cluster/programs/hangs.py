"""hangs.py BACKEND [KEY=VALUE...] - a training loop on NCCL or gloo, with one fault put in.

Each step works, sums in a pair if the ranks are even and at least four, passes a token along the
ranks, and sums over all. The keys and their defaults are in SETTINGS.
"""

import os
import random
import sys
import time
from ctypes import CDLL, Structure, byref, c_size_t, c_ubyte, c_void_p
from pathlib import Path

SETTINGS = {
    "fault": "none",  # sleep, spin, loader, exit, size, skip, slow; or save, pause, uneven
    "rank": "1",  # that has it
    "at": "5",  # in which step
    "before": "world",  # pair, send, receive or world
    "seconds": "3600",  # that it lasts
    "every": "0",  # steps, after which it comes again
    "steps": "1000000",
    "work": "0.05",  # seconds a step
    "timeout": "1800",  # gloo's own
    "end": "exit",  # or linger
    "seed": "0",
}
INT32, SUM = 2, 0


class UniqueId(Structure):
    _fields_ = (("bytes", c_ubyte * 128),)


def ok(result):
    assert result == 0, result


class Nccl:
    def __init__(self):
        self.cuda, self.nccl = CDLL("libcuda.so.1"), CDLL("libnccl.so.2")
        context, self.stream, self.buffer = c_void_p(), c_void_p(), c_void_p()
        ok(self.cuda.cuInit(0))
        ok(self.cuda.cuDevicePrimaryCtxRetain(byref(context), int(os.environ["LOCAL_RANK"])))
        ok(self.cuda.cuCtxSetCurrent(context))
        ok(self.cuda.cuStreamCreate(byref(self.stream), 1))
        ok(self.cuda.cuMemAlloc_v2(byref(self.buffer), c_size_t(1 << 16)))
        self.comms = {"world": self.join("world", rank, size)}
        if has_pairs:
            self.comms["pair"] = self.join(f"pair{rank // 2}", rank % 2, 2)

    def join(self, name, place, count):
        unique, comm = UniqueId(), c_void_p()
        shared = Path(f"id.{os.environ['DDP_STEP']}.{name}")
        if place == 0:
            ok(self.nccl.ncclGetUniqueId(byref(unique)))
            Path(f"{shared}.new").write_bytes(bytes(unique))
            Path(f"{shared}.new").rename(shared)
        while not shared.exists():
            time.sleep(0.05)
        unique = UniqueId.from_buffer_copy(shared.read_bytes())
        ok(self.nccl.ncclCommInitRank(byref(comm), count, unique, place))
        return comm

    def finish(self, result):
        ok(result)
        ok(self.cuda.cuStreamSynchronize(self.stream))

    def sum(self, name, count):
        arguments = (self.buffer, self.buffer, c_size_t(count), INT32, SUM, self.comms[name])
        self.finish(self.nccl.ncclAllReduce(*arguments, self.stream))

    def transfer(self, sends, peer):
        call = self.nccl.ncclSend if sends else self.nccl.ncclRecv
        self.finish(call(self.buffer, c_size_t(16), INT32, peer, self.comms["world"], self.stream))


class Gloo:
    def __init__(self):
        from datetime import timedelta

        import torch
        import torch.distributed as dist

        self.torch, self.dist = torch, dist
        dist.init_process_group("gloo")
        timeout = timedelta(seconds=float(settings["timeout"]))
        self.groups = {"world": dist.new_group(timeout=timeout)}
        if has_pairs:
            self.groups["pair"], _ = dist.new_subgroups(2, timeout=timeout)

    def sum(self, name, count):
        self.dist.all_reduce(self.torch.ones(count), group=self.groups[name])

    def transfer(self, sends, peer):
        call = self.dist.send if sends else self.dist.recv
        call(self.torch.ones(16), peer, group=self.groups["world"])


def take_a_nap(seconds):
    time.sleep(seconds)


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def load_batch(seconds):
    """As PyTorch's loader, which looks after its workers every five seconds."""
    import threading

    for _ in range(int(seconds / 5)):
        threading.Event().wait(5)


def save(seconds):
    path, end = Path(f"checkpoint.{os.getpid()}"), time.monotonic() + seconds
    while time.monotonic() < end:
        path.write_bytes(bytes(1 << 16))
        time.sleep(0.2)
    path.unlink()


def is_due(step):
    first, every = int(settings["at"]), int(settings["every"])
    return step == first or (every > 0 and step > first and (step - first) % every == 0)


def fault_before(place, step):
    """Plays the fault, if it is due, and returns its name."""
    fault, seconds = settings["fault"], float(settings["seconds"])
    mine = rank == int(settings["rank"]) or fault == "pause"
    if not (mine and place == settings["before"] and is_due(step)):
        return None
    if os.environ.get("DDP_RESTART_COUNT", "0") != "0":
        return None
    Path(f"fault.{os.environ['DDP_STEP']}").write_text(str(time.time()))
    if fault == "exit":
        os._exit(0)
    acts = {"sleep": take_a_nap, "pause": take_a_nap, "spin": spin, "loader": load_batch}
    (acts | {"save": save}).get(fault, lambda _: None)(seconds)
    return fault


def train(backend):
    chance = random.Random(f"{settings['seed']} {rank}")
    for step in range(int(settings["steps"])):
        work = float(settings["work"])
        if settings["fault"] == "slow" and rank == int(settings["rank"]):
            work *= 1.3
        elif settings["fault"] == "uneven":
            work *= chance.uniform(0.2, 1.8)
        if has_pairs and fault_before("pair", step) != "skip":
            backend.sum("pair", 256)
        if rank > 0 and fault_before("receive", step) != "skip":
            backend.transfer(False, rank - 1)
        if rank < size - 1 and fault_before("send", step) != "skip":
            backend.transfer(True, rank + 1)
        time.sleep(work)
        fault = fault_before("world", step)
        if fault != "skip":
            backend.sum("world", 2048 if fault == "size" else 1024)


settings = SETTINGS | dict(word.split("=") for word in sys.argv[2:])
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
has_pairs = size >= 4 and size % 2 == 0
train(Nccl() if sys.argv[1] == "nccl" else Gloo())
if settings["end"] == "linger":
    take_a_nap(3600)
print(f"finished on {os.environ['SLURMD_NODENAME']}", flush=True)
os._exit(0)
