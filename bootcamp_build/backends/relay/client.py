#!/usr/bin/env python3
"""Stands in for a Slurm command inside a container. The host runs the real one, and writes to this one's streams."""

import json
import os
import socket
import sys


def main() -> None:
    folder, program = os.path.split(sys.argv[0])
    request = {"words": [program, *sys.argv[1:]], "env": dict(os.environ), "cwd": os.getcwd()}
    with socket.socket(socket.AF_UNIX) as host:
        host.connect(os.path.join(folder, "socket"))
        socket.send_fds(host, [b"!"], [1, 2])
        host.sendall(json.dumps(request).encode() + b"\n")
        # If we are ended while we wait, the host sees the socket close and ends the command.
        sys.exit(int(host.recv(16) or 1))


if __name__ == "__main__":
    main()
