"""The same as stuck_torch.py, but with NCCL alone, on the task's GPU.

With the argument "again", the ranks make a second communicator and end. Rank 0 comes to that only
once the file "go" exists, so the others wait for it inside NCCL.
"""

import os
import sys
import time
from ctypes import CDLL, Structure, byref, c_size_t, c_ubyte, c_void_p
from pathlib import Path

INT32, SUM = 2, 0


class UniqueId(Structure):
    _fields_ = (("bytes", c_ubyte * 128),)


def ok(result):
    assert result == 0, result


def await_file(path):
    while not path.exists():
        time.sleep(0.05)


def share_id(name):
    unique, shared = UniqueId(), Path(f"{name}.{os.environ['SLURM_JOB_ID']}")
    if rank == 0:
        ok(nccl.ncclGetUniqueId(byref(unique)))
        Path("id").write_bytes(bytes(unique))
        Path("id").rename(shared)
    await_file(shared)
    return UniqueId.from_buffer_copy(shared.read_bytes())


def all_reduce():
    ok(nccl.ncclAllReduce(buffer, buffer, c_size_t(1024), INT32, SUM, comm, stream))
    ok(cuda.cuStreamSynchronize(stream))


cuda, nccl = CDLL("libcuda.so.1"), CDLL("libnccl.so.2")
rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
context, stream, buffer, comm = c_void_p(), c_void_p(), c_void_p(), c_void_p()
ok(cuda.cuInit(0))
ok(cuda.cuDevicePrimaryCtxRetain(byref(context), int(os.environ["SLURM_LOCALID"])))
ok(cuda.cuCtxSetCurrent(context))
ok(cuda.cuStreamCreate(byref(stream), 1))
ok(cuda.cuMemAlloc_v2(byref(buffer), c_size_t(4096)))
ok(nccl.ncclCommInitRank(byref(comm), size, share_id("first"), rank))

if sys.argv[1:] == ["again"]:
    all_reduce()
    second = share_id("second")
    Path(f"ready.{rank}").touch()
    if rank == 0:
        await_file(Path("go"))
    ok(nccl.ncclCommInitRank(byref(comm), size, second, rank))
    all_reduce()
    print("finished", flush=True)
    os._exit(0)

while not Path(f"sleep.{rank}").exists():
    all_reduce()
    Path(f"ready.{rank}").touch()
    time.sleep(0.2)
Path("napping").touch()
time.sleep(3600)
