"""Ones times ones, with K = 2880 split over the ranks."""

import numpy as np
from mpi4py import MPI

import nibblas as nb

comm = MPI.COMM_WORLD
k = nb.dist.shard(2880, comm.size, comm.rank, step=32)
a = nb.quantize(np.ones((2, 2880), np.float32), "mxfp4")[:, k]
w = nb.quantize(np.ones((3, 2880), np.float32), "mxfp4")[:, k]

y = nb.dist.matmul_all_reduce(a, w.T, comm)

for line in comm.gather(f"rank {comm.rank} has K {k.start} to {k.stop}, and gets {y[0]}") or []:
    print(line)
