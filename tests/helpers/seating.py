"""A class as its attendees meet it."""

import csv
import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit


@dataclass
class Seat:
    name: str
    url: str
    workspace: Path = None

    @property
    def site(self):
        return self.url.partition("lab/tree")[0]

    @property
    def port(self):
        return urlsplit(self.url).port

    @property
    def token(self):
        return parse_qs(urlsplit(self.url).query)["token"][0]

    def answer(self, token=None, **headers):
        """The HTTP status of asking for a notebook, or None if nothing listens."""
        url = f"{self.site}api/contents/start_here.ipynb?token={self.token if token is None else token}"
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(urllib.request.Request(url, headers=headers)).status
        except urllib.error.HTTPError as error:
            return error.code
        except OSError:
            return None


def seats_of(book):
    with (book.build / "class/seats.csv").open(encoding="utf-8", newline="") as file:
        return [Seat(row["name"], row["url"], Path(row["workspace"])) for row in csv.DictReader(file)]


def states_of(book):
    return [seat["state"] for seat in json.loads(book("class", "status", "--format", "json").text)]


def read_until(process, mark):
    said = ""
    while mark not in said:
        said += (line := process.stdout.readline())
        assert line, said
    return said


@contextmanager
def board_of(book):
    """Yields the address of a running board, with its token."""
    with book.start("class", "board") as process:
        try:
            yield re.search(r"Open (\S+)", read_until(process, "Ctrl-C"))[1]
        finally:
            process.terminate()


# Runs code in a new kernel of a seat. It is a program, so that it can run inside a cluster's network.
_IN_A_SEAT = """\
import json, sys, urllib.request, websocket
site, token, code, folder = sys.argv[1:]
body = json.dumps({"path": folder}).encode()
kernel = json.load(urllib.request.urlopen(f"{site}api/kernels?token={token}", body))["id"]
channel = websocket.create_connection(f"ws{site[4:]}api/kernels/{kernel}/channels?token={token}", timeout=240)
header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "username": "", "version": "5.3"}
request = {"header": header, "parent_header": {}, "metadata": {}, "content": {"code": code, "silent": False}}
channel.send(json.dumps(request | {"channel": "shell"}))
while True:
    message = json.loads(channel.recv())
    print(message["content"].get("text", ""), *message["content"].get("traceback", ()), end="")
    if message["parent_header"].get("msg_id") == "1" and message["content"].get("execution_state") == "idle":
        break
"""


def run_in(seat, code, cluster=None, folder="lab1"):
    """Returns what the code prints."""
    command = [sys.executable, "-c", _IN_A_SEAT, seat.site, seat.token, code, folder]
    return cluster(*command) if cluster else subprocess.check_output(command, text=True)
