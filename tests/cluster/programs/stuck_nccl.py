"""The same as stuck_torch.py, but with NCCL alone, on the task's GPU."""

import os
import time
from ctypes import CDLL, Structure, byref, c_size_t, c_ubyte, c_void_p
from pathlib import Path

INT32, SUM = 2, 0


class UniqueId(Structure):
    _fields_ = (("bytes", c_ubyte * 128),)


def ok(result):
    assert result == 0, result


cuda, nccl = CDLL("libcuda.so.1"), CDLL("libnccl.so.2")
rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
context, stream, buffer, comm = c_void_p(), c_void_p(), c_void_p(), c_void_p()
ok(cuda.cuInit(0))
ok(cuda.cuDevicePrimaryCtxRetain(byref(context), int(os.environ["SLURM_LOCALID"])))
ok(cuda.cuCtxSetCurrent(context))
ok(cuda.cuStreamCreate(byref(stream), 1))
ok(cuda.cuMemAlloc_v2(byref(buffer), c_size_t(4096)))

unique, shared = UniqueId(), Path(f"id.{os.environ['SLURM_JOB_ID']}")
if rank == 0:
    ok(nccl.ncclGetUniqueId(byref(unique)))
    Path("id").write_bytes(bytes(unique))
    Path("id").rename(shared)
while not shared.exists():
    time.sleep(0.05)
ok(nccl.ncclCommInitRank(byref(comm), size, UniqueId.from_buffer_copy(shared.read_bytes()), rank))

while not Path(f"sleep.{rank}").exists():
    ok(nccl.ncclAllReduce(buffer, buffer, c_size_t(1024), INT32, SUM, comm, stream))
    ok(cuda.cuStreamSynchronize(stream))
    Path(f"ready.{rank}").touch()
    time.sleep(0.2)
Path("napping").touch()
time.sleep(3600)
