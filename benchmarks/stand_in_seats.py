"""One process that answers for every pod of a class, over TLS.

Pods merge a correction at the same time, each on its own core. So only the first seat merges here, and the others
ask for what they lack, unpack it, and store the notebooks.
"""

import asyncio
import os
import ssl
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from tornado import httpserver, netutil, web

from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.labkit._workspace.parcel import Parcel
from bootcamp_build.labkit._workspace.state import FROM_CLASS, WorkspaceState
from bootcamp_build.labkit.server.remote import status_of


class Seat(web.RequestHandler):
    fingerprints: ClassVar[dict[str, Mapping[str, str]]] = {}

    def get(self, number: str) -> None:
        self.finish(status_of(WorkspaceState(Path(number)), 0, ""))

    async def put(self, number: str) -> None:
        parcel = Parcel.unpack(self.request.body)
        state = WorkspaceState(Path(number))
        if int(number) == 1:
            await self.finish(await asyncio.to_thread(parcel.deliver_to, state))
            return
        has = self.fingerprints.get(number, {})
        lacks = [name for name, each in parcel.fingerprints.items() if has.get(name) != each]
        if not parcel.files.keys() >= set(lacks):
            await self.finish({"lacks": lacks})
            return
        for name in (name for name in lacks if name.endswith(".ipynb")):
            write_atomically(state.workspace / name, parcel.files[name])
        self.fingerprints[number] = parcel.fingerprints
        state.write(FROM_CLASS, {"version": parcel.version})
        await self.finish({"changed": lacks})


@contextmanager
def running(folder: Path) -> Iterator[str]:
    """Yield their host. Each workspace is in `folder`, under its seat's number, and this process trusts them."""
    folder.mkdir()
    signing = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-keyout", "key", "-out", "cert"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *signing]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    before = dict(os.environ)
    with subprocess.Popen([sys.executable, __file__], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            os.environ["SSL_CERT_FILE"] = str(folder / "cert")
            yield f"localhost:{int(server.stdout.readline())}"
        finally:
            server.kill()
            os.environ.clear()
            os.environ.update(before)


async def main() -> None:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("cert", "key")
    sockets = netutil.bind_sockets(0, "127.0.0.1", backlog=1024)
    application = web.Application([(r"/[^/]+/(\d+)/labkit/(?:status|course)", Seat)])
    httpserver.HTTPServer(application, ssl_options=context).add_sockets(sockets)
    print(sockets[0].getsockname()[1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
