"""The halo exchange in MPI."""

import numpy as np
from mpi4py import MPI

from . import heat

# BEGIN SNIPPET exchange
world = MPI.COMM_WORLD
# A message to or from PROC_NULL is dropped, which suits the plate's two ends.
above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL

strip = heat.strip_of(heat.plate(world.size), world.rank)
for _ in range(heat.SWEEPS):
    heat.sweep(strip)
    world.Sendrecv(strip[1], dest=above, recvbuf=strip[-1], source=below)
    world.Sendrecv(strip[-2], dest=below, recvbuf=strip[0], source=above)
# END SNIPPET

np.testing.assert_allclose(strip, heat.strip_of(heat.in_one_process(world.size), world.rank), atol=1e-6)
world.Barrier()
if world.rank == 0:
    print(f"{world.size} MPI ranks agree with one process.")
