"""Start Triton Inference Server on the folder models/, and send it texts."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import aiohttp

_LAB = Path(__file__).parents[1]
_MODEL = "/v2/models/next_token"
_PATIENCE_SECONDS = 120
# Others on this machine can reach the port. No header can hold a line break, so nobody can use these parts.
_CLOSED = "shared-memory,model-repository,logging,trace:closed=for\neveryone"


class Outcome(NamedTuple):
    tokens: list[int]
    requests_a_second: float
    mean_batch: float


def measure(texts: list[list[int]], users: int, more_config: str = "") -> Outcome:
    """Each of `users` sends a text, waits for its answer, and sends the next. `more_config` extends config.pbtxt."""
    with _serving(more_config) as port, ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, _ask(port, texts[:users], users)).result()
        passes_before = _passes(port)
        start = time.perf_counter()
        tokens = pool.submit(asyncio.run, _ask(port, texts, users)).result()
        seconds = time.perf_counter() - start
        return Outcome(tokens, len(texts) / seconds, len(texts) / (_passes(port) - passes_before))


async def _ask(port: int, texts: list[list[int]], users: int) -> list[int]:
    async def ask_one(text: list[int]) -> int:
        body = {"inputs": [{"name": "tokens", "datatype": "INT64", "shape": [1, len(text)], "data": text}]}
        async with session.post(f"http://127.0.0.1:{port}{_MODEL}/infer", json=body) as response:
            reply = await response.json(content_type=None)
        if "error" in reply:
            raise RuntimeError(f"The server says: {reply['error']}")
        return reply["outputs"][0]["data"][0]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=users)) as session:
        return await asyncio.gather(*map(ask_one, texts))


def _get(port: int, path: str) -> tuple[int, bytes]:
    connection = HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def _passes(port: int) -> int:
    return json.loads(_get(port, f"{_MODEL}/stats")[1])["model_stats"][0]["execution_count"]


@contextmanager
def _serving(more_config: str) -> Iterator[int]:
    # Only the package's programs are used. Its Python modules need NumPy 1, so it is never imported.
    package = Path(find_spec("pytriton").origin).parent
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _lay_out(folder, package / "tritonserver", more_config)
        port = _free_port()
        command = [
            package / "tritonserver/bin/tritonserver",
            f"--model-repository={folder / 'models'}",
            f"--backend-directory={folder / 'backends'}",
            "--backend-config=python,shm-default-byte-size=4194304",
            "--http-address=127.0.0.1",
            f"--http-port={port}",
            "--http-thread-count=2",
            f"--http-restricted-api={_CLOSED}",
            "--allow-grpc=false",
            "--allow-metrics=false",
        ]
        libraries = [sysconfig.get_config_var("LIBDIR"), package.with_name("nvidia_pytriton.libs")]
        env = {
            **os.environ,
            "CUDA_VISIBLE_DEVICES": "",
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
            "PYTHONHOME": sys.base_prefix,
            "PYTHONPATH": os.pathsep.join([str(_LAB), *filter(None, sys.path)]),
        }
        log = folder / "server.log"
        with log.open("w") as file, subprocess.Popen(command, env=env, stdout=file, stderr=file) as server:
            try:
                _wait_until_ready(server, port, log)
                yield port
            finally:
                server.terminate()
        if server.returncode:
            raise RuntimeError(f"The server has failed. Its log ends:\n{log.read_text()[-2000:]}")


def _lay_out(folder: Path, server: Path, more_config: str) -> None:
    shutil.copytree(_LAB / "models", folder / "models")
    with (folder / "models/next_token/config.pbtxt").open("a") as config:
        config.write(f"\n{more_config}\n")
    shutil.copytree(server / "backends", folder / "backends")
    # The program that runs model.py is built for one version of Python.
    stub = server / "python_backend_stubs" / sysconfig.get_python_version() / "triton_python_backend_stub"
    shutil.copy(stub, folder / "backends/python")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_until_ready(server: subprocess.Popen, port: int, log: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError):
            if _get(port, f"{_MODEL}/ready")[0] == 200:
                return
        time.sleep(0.1)
    errors = [line for line in log.read_text().splitlines() if line.startswith(("E", "error")) or "error while" in line]
    raise RuntimeError("\n".join(["The server did not start.", *errors]))
