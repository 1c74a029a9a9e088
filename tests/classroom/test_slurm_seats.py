"""Seats as jobs of a real Slurm."""

import json
import re
import signal
import subprocess
import sys

import pytest
from seating import Seat, read_until, seats_of, states_of
from support import program, wait_for

pytestmark = pytest.mark.slow
ASK = "import sys, seating; print(seating.Seat('', sys.argv[1]).answer(sys.argv[2]))"


def answer(cluster, url, token):
    """From inside the cluster's network."""
    tests = {"PYTHONPATH": seats_of.__code__.co_filename.rpartition("/")[0]}
    return cluster(sys.executable, "-c", ASK, url, token, env=tests).strip()


def test_seats_are_shard_jobs_that_can_be_restarted_and_ended(slurm_book, cluster):
    book = slurm_book.lessons(a="# A").runner(partition="gpu", shards=1, env={"SITE": "it's ours"})
    stranger = cluster.submit("--partition=cpu")
    assert "lasts 60 minutes" in book("class", "up", "--seats", "3", "--runner", "cluster").text
    seats, ours = seats_of(book), sorted(set(cluster.jobs()) - {stranger}, key=int)
    # Slurm 22.05 writes gres:shard:1, and 24.11 gres/shard:1.
    assert [cluster("squeue", "-h", "-j", id, "-o", "%b").strip()[5:] for id in ours] == ["shard:1"] * 3
    assert all(re.match(r"http://127\.0\.0\.1[12]:\d+/", seat.url) for seat in seats)
    assert [answer(cluster, seats[0].url, seat.token) for seat in seats] == ["200", "403", "403"]
    assert f"ssh -N -L {seats[0].port}:127.0.0.1" in (book.build / "class/cards.html").read_text()
    assert json.loads((seats[0].workspace / "labkit/cluster.json").read_text())["shards"] == 1
    scripts = [cluster("scontrol", "write", "batch_script", id, "-") for id in ours]
    logs = [path.read_text() for path in book.build.glob("class/private/*/slurm.log")]
    public = "".join([*scripts, *logs, cluster("scontrol", "show", "job")])
    assert (len(logs), [seat.name for seat in seats if seat.token in public]) == (3, [])
    subprocess.run([program("shellcheck"), "-"], input=scripts[0], text=True, check=True)

    cluster("scancel", ours[1])
    wait_for(lambda: states_of(book) == ["up", "down", "up"])
    book("class", "up")
    assert (len(cluster.jobs()), {ours[0], ours[2]} < set(cluster.jobs())) == (4, True)
    assert answer(cluster, seats_of(book)[1].url, seats[1].token) == "200"
    book("class", "down")
    assert cluster.jobs() == [stranger]


def test_a_seat_that_waits_for_a_gpu_gets_its_address_later(slurm_book, cluster):
    book = slurm_book.lessons(a="# A")
    hog = cluster.submit("--nodes=2", "--gpus-per-node=8")
    assert "1 queued" in book("class", "up", "--seats", "1", "--runner", "cluster", "--hours", "0.5").text
    assert seats_of(book)[0].url == ""
    cluster("scancel", hog)
    wait_for(lambda: states_of(book) == ["up"])
    assert seats_of(book)[0].url.startswith("http://127.0.0.1")
    assert [each[5:] for each in cluster.jobs(field="%b %l")] == ["gpu:1 30:00"]


def test_launch_prints_the_tunnel_and_ends_its_job(slurm_book, cluster):
    with slurm_book.lessons(a="# A").start(
        "launch", "--runner", "cluster", "--hold", "none", "--host", "login"
    ) as process:
        try:
            said = read_until(process, "Ctrl-C")
            port, node = re.search(r"ssh -N -L (\d+):([\d.]+):\1 teacher@login\n", said).groups()
            seat = Seat("", re.search(rf"http://localhost:{port}\S+", said)[0])
            assert answer(cluster, seat.url.replace("localhost", node), seat.token) == "200"
            assert cluster.jobs(field="%b") == ["N/A"]
        finally:
            process.send_signal(signal.SIGTERM)
    assert cluster.jobs() == []
