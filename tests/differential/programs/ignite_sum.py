"""Ignite finds its world in Slurm's variables."""

import os

import ignite.distributed as idist

idist.initialize("gloo")
rank = idist.get_rank()
os.write(1, b"rank %d of %d: sum %d\n" % (rank, idist.get_world_size(), idist.all_reduce(rank)))
idist.finalize()
