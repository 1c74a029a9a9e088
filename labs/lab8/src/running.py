"""Start the server in a process of its own, and end it again."""

import json
import os
import resource
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from .engine import Settings


class Address(NamedTuple):
    url: str
    key: str


@contextmanager
def serve(device: str, settings: Settings, kind: str = "continuous") -> Iterator[Address]:
    """`kind` may also be a baseline, "static" or "transformers", or "real", for SmolLM2. Other users lack the key."""
    # An overloaded server has a connection open for each waiting request, and so has its client.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    key = secrets.token_hex()
    command = [sys.executable, "-m", "src.server", device, json.dumps(asdict(settings)), kind]
    env = {**os.environ, "SERVER_KEY": key}
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            if url:
                yield Address(url, key)
        finally:
            process.terminate()
    if not url or process.returncode != -signal.SIGTERM:
        raise RuntimeError("The server has failed. Its message is above.")
