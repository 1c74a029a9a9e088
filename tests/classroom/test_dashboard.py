"""The dashboard's queries, answered by a real Prometheus that scrapes the board and a stand-in DCGM exporter."""

import json
import socket
import subprocess
import threading
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from attending import COURSE
from seating import board_of, seats_of
from support import program, wait_for

OLD = 'gpu="0",UUID="GPU-a",modelName="H100",Hostname="n1"'
SLICED = 'gpu="1",UUID="GPU-b",modelName="H100",hostname="n2"'
FREE = 'gpu="2",UUID="GPU-c",modelName="H100",hostname="n2"'
# A GPU that two pods share, one that MIG has split, and one that nobody in the class holds.
DCGM = f"""\
DCGM_FI_DEV_GPU_UTIL{{{OLD},pod="one"}} 80
DCGM_FI_DEV_GPU_UTIL{{{OLD},pod="two"}} 80
DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{OLD}}} 0.99
DCGM_FI_DEV_FB_USED{{{OLD},pod="one"}} 1024
DCGM_FI_DEV_FB_USED{{{OLD},pod="two"}} 1024
DCGM_FI_DEV_GPU_TEMP{{{OLD}}} 61
DCGM_FI_DEV_XID_ERRORS{{{OLD},err_code="0"}} 0
DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{{{OLD}}} 0
DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{SLICED},GPU_I_ID="1"}} 0.25
DCGM_FI_DEV_FB_USED{{{SLICED},GPU_I_ID="1"}} 0
DCGM_FI_DEV_FB_USED{{{SLICED},GPU_I_ID="2"}} 2048
DCGM_FI_DEV_GPU_TEMP{{{SLICED},GPU_I_ID="1"}} 40
DCGM_FI_DEV_GPU_TEMP{{{SLICED},GPU_I_ID="2"}} 40
DCGM_FI_DEV_XID_ERRORS{{{SLICED},err_code="79"}} 79
DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{{{SLICED}}} 2
DCGM_FI_DEV_GPU_UTIL{{{FREE}}} 5
DCGM_FI_DEV_XID_ERRORS{{{FREE}}} 31
"""
ADA, BOB, CY = "001-ada", "002-bob", "003-cy"
EXPECTED = {
    "Seats up": {"": 0},
    "People stuck": {"": 1},
    "GPUs held": {"": 2},
    "Seats whose GPU had an error": {"": 1},
    "Who holds which GPU": {f"{ADA} n1": 1, f"{BOB} n1": 1, f"{CY} n2": 1},
    "Last Xid error": {f"{CY} n2": 79},
    "Memory rows lost to errors": {f"{CY} n2": 2},
    "Use": {f"{ADA} n1": 80, f"{BOB} n1": 80, f"{CY} n2": 25},
    "Memory": {f"{ADA} n1": 2**30, f"{BOB} n1": 2**30, f"{CY} n2": 2**31},
    "Temperature": {f"{ADA} n1": 61, f"{BOB} n1": 61, f"{CY} n2": 40},
    "Checks passed": {ADA: 1, BOB: 0, CY: 0},
    "People who have passed each check": {"Exercise: double": 1},
}


@contextmanager
def prometheus(folder, jobs):
    """Yields a function that answers a query."""
    with socket.create_server(("127.0.0.1", 0)) as trial:
        address = f"127.0.0.1:{trial.getsockname()[1]}"
    (folder / "settings").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))
    command = [program("prometheus"), "--config.file=settings", "--storage.tsdb.path=data"]

    def ask(query):
        with suppress(ConnectionError, urllib.error.URLError):
            reply = urllib.request.urlopen(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
            names = ("seat", "Hostname", "hostname", "check")
            return {
                " ".join(each["metric"][name] for name in names if name in each["metric"]): float(each["value"][1])
                for each in json.load(reply)["data"]["result"]
            }

    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as server:
        try:
            wait_for(lambda: ask("sum(up)") == {"": len(jobs)})
            yield ask
        finally:
            server.kill()


@pytest.mark.slow
def test_each_query_gives_what_its_panel_says(book, tmp_path):
    program("prometheus")
    book.write(COURSE | {"people.csv": "Ada\nBob\nCy"})("class", "up", book.root / "people.csv", "--no-start")
    for seat, uuid, streak in zip(seats_of(book), ("GPU-a", "GPU-a", "GPU-b"), (0, 3, 1), strict=True):
        gpu = {"uuid": uuid, "busy_percent": None, "memory_mib": None}
        (seat.workspace / ".labkit/heartbeat.json").write_text(json.dumps({"gpus": [gpu]}))
        checks = {"lab1/a": {"Exercise: double": {"tries": 3, "streak": streak}}}
        (seat.workspace / ".labkit/progress.json").write_text(json.dumps({"checks": checks}))
    book("class", "dashboard", tmp_path / "dashboard.json")
    dashboard = json.loads((tmp_path / "dashboard.json").read_text())

    (tmp_path / "metrics").write_text(DCGM)
    exporter = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=exporter.serve_forever, daemon=True).start()
    with exporter, board_of(book) as url:
        board = {"job_name": "class", "static_configs": [{"targets": [urllib.parse.urlsplit(url).netloc]}]}
        board["authorization"] = {"credentials_file": str(book.build / "class/board.token")}
        dcgm = {"job_name": "dcgm", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
        with prometheus(tmp_path, [board, dcgm]) as ask:
            queries = {each["title"]: each["targets"][0]["expr"] for each in dashboard["panels"]}
            assert {title: ask(query.replace("$job", "class")) for title, query in queries.items()} == EXPECTED
            assert ask(queries["Use"].replace("$job", "another")) == {}
        exporter.shutdown()


@pytest.mark.slow
def test_panels_fill_their_rows_and_a_dashboard_that_grafana_saved_is_kept(book, tmp_path):
    file = tmp_path / "dashboard.json"
    for _ in range(2):
        book.lessons(a="# A")("class", "dashboard", file)
    dashboard = json.loads(file.read_text())
    boxes = [each["gridPos"] for each in dashboard["panels"]]
    squares = [(box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])]
    assert sorted(squares) == [(x, y) for x in range(24) for y in range(len(squares) // 24)]
    file.write_text(saved := json.dumps(dashboard | {"version": 2}))
    assert "name another file" in book("class", "dashboard", file, status=2).text
    assert file.read_text() == saved
