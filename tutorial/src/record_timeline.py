"""Prints, as JSON, each rank's timeline of matmul_reduce_scatter for each argument's rounds."""

import json
import sys

import numpy as np
from mpi4py import MPI

import nibblas as nb

world = MPI.COMM_WORLD
random = np.random.default_rng(world.rank)
a = nb.quantize(random.standard_normal((512, 4096), np.float32), "mxfp4")
w = nb.quantize(random.standard_normal((3072, 4096), np.float32), "mxfp4")

runs = {}
with nb.dist.Communicator(world, ranks_per_host=1) as comm:
    for rounds in map(int, sys.argv[1:]):
        for _ in range(3):  # the first calls allocate the windows
            world.Barrier()
            with comm.timeline() as events:
                nb.dist.matmul_reduce_scatter(a, w.T, comm, rounds=rounds)
        runs[rounds] = world.gather(events)
if world.rank == 0:
    print(json.dumps(runs))
