"""Keep a checkpoint so that a crash at any moment leaves the old one or the new, and never half of one."""

import os

import torch
import torch.distributed as dist

NAME = "checkpoint.pt"


def write(state: dict) -> None:
    if dist.get_rank() == 0:
        with open(f"{NAME}.partial", "wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())  # the bytes must be on the disk before the name is
        os.replace(f"{NAME}.partial", NAME)
        folder = os.open(".", os.O_RDONLY)
        os.fsync(folder)  # and now the name
        os.close(folder)
    dist.barrier()


def read() -> dict:
    os.listdir()  # NFS may otherwise answer from what it remembers of this folder
    return torch.load(NAME, map_location="cpu")
