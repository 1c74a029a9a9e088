"""Each rank says where it landed, and proves that it can reach all the others."""

import os
import socket

import torch
import torch.distributed as dist

from .job import joined, report

with joined() as device:
    rank, local, node = (int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "GROUP_RANK"))
    count = torch.ones(1, device=device)
    dist.all_reduce(count)
    host = socket.gethostname()
    place = {"rank": rank, "local": local, "node": node, "host": host, "device": str(device)}
    report("where", place | {"count": count.item()})
    if rank == 0:
        print(f"{count.item():.0f} ranks answered rank 0, which is on {host}")
