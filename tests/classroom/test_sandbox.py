"""What a seat can reach, when an ordinary user starts the class: on this machine, and as jobs of a real Slurm."""

import hashlib
import json
import shutil

import pytest
from attending import COURSE
from seating import run_in, seats_of, states_of
from support import cell, program, wait_for

from bootcamp_build.labkit._system.files import read_tree, zip_of

pytestmark = pytest.mark.slow
# It prints what it could read or do.
PROBE = """
import glob, os, subprocess
def works(action):
    try:
        return action() is not False
    except OSError:
        return False
print("own:", works(lambda: open("mine.txt", "w").write("x")), open("data/set/set.txt").read())
print("read:", [path for path in {paths!r} if works(lambda: open(path).read())])
print("written:", works(lambda: open("data/set/new.txt", "w")))
everywhere = str(os.environ) + subprocess.getoutput("cat /proc/*/environ")
print("variables:", [each for each in ("a plain value", "hush" + "hush") if each in everywhere])
"""


@pytest.fixture
def course(either_book, tmp_path):
    program("bwrap")
    (tmp_path / "set.txt").write_text("big")
    data = {"set": {"url": (tmp_path / "set.txt").as_uri(), "sha256": hashlib.sha256(b"big").hexdigest()}}
    book = either_book.write(COURSE | {"book.yml": json.dumps({"title": "T", "data": data}), "../notes": "private"})
    book.lessons(c=cell("open('data/set/set.txt')"))
    book.env |= {"HF_TOKEN": "hushhush-0123456789", "NOTES": "a plain value"}
    book.up = ["class", "up", *["--runner", "cluster"] * bool(book.cluster)]
    yield book
    book("class", "down", status=None)


def test_a_seat_sees_its_own_work_and_the_data_and_nothing_of_the_instructors(course, tmp_path):
    course.write({"../given/notes": "for all"})
    course(*course.up, "--seats", "2", "--share", tmp_path / "given")
    wait_for(lambda: states_of(course) == ["up", "up"])
    ada, bob = seats_of(course)
    paths = [course.root / "labs/lab1/a.md", bob.workspace / "lab1/a.ipynb", ada.workspace.parents[1] / "class.json"]
    paths += [tmp_path / "notes", tmp_path / "given/notes"]
    assert all(path.exists() for path in paths)
    assert run_in(ada, PROBE.format(paths=list(map(str, paths))), course.cluster).splitlines() == [
        "own: True big", f"read: ['{paths[-1]}']", "written: False", "variables: []",
    ]  # fmt: skip

    wheel = {"extra.py": b"", "extra-1.dist-info/RECORD": b"", "extra-1.dist-info/WHEEL": b"Wheel-Version: 1.0"}
    wheel["extra-1.dist-info/METADATA"] = b"Metadata-Version: 2.1\nName: extra\nVersion: 1"
    (ada.workspace / "extra-1-py3-none-any.whl").write_bytes(zip_of(wheel))
    code = "!pip install -q --no-index ../*.whl; echo homework > ~/notes\nimport extra; print('installed')"
    assert run_in(ada, code, course.cluster).endswith("installed\n")
    course("class", "collect", tmp_path / "got")
    assert read_tree(tmp_path / "got/001-seat-home") == {"notes": b"homework\n"}

    # Whoever connects to a kernel's port gets its outputs.
    assert run_in(ada, "print(get_ipython().kernel.parent.transport)", course.cluster).strip() == "ipc"
    shutil.rmtree(course.build)
    assert states_of(course) == ["up", "up"]
    assert run_in(ada, "print(open('data/set/set.txt').read(), open('mine.txt').read())", course.cluster) == "big x\n"


def test_a_seat_can_submit_only_jobs_that_are_in_a_sandbox_too(slurm_book, cluster):
    program("bwrap")
    book = slurm_book.lessons(a="# A")
    secret = book.root / "book.yml"
    book.write({"labs/lab1/rank.py": f"import os; print(os.environ['SLURMD_NODENAME'], os.path.exists('{secret}'))"})
    try:
        book("class", "up", "--seats", "1", "--runner", "cluster")
        wait_for(lambda: states_of(book) == ["up"])
        (seat,) = seats_of(book)
        # Slurm's settings are no secret, so an attendee could bring a copy.
        shutil.copy(cluster.env["SLURM_CONF"], seat.workspace / "lab1/slurm.conf")
        direct = f"!SLURM_CONF=$PWD/slurm.conf {program('srun')} cat {secret}; sbatch --wrap true"
        said = run_in(seat, direct, cluster)
        assert ("title" in said, "Submitted" in said, "authentication error" in said) == (False, False, True), said
        assert "No such file" in run_in(seat, f"!srun --overlap cat {secret}", cluster)
        code = "import sys; sys.path.append('..'); import labkit; labkit.start(); labkit.launch('rank.py', 1, nodes=2)"
        said = run_in(seat, code, cluster)
        assert ("gpu001 False" in said, "gpu002 False" in said) == (True, True), said
    finally:
        book("class", "down")


def test_with_no_sandbox_the_class_stops_until_attendees_are_trusted(book, tmp_path):
    book.write({"../bin/bwrap": "#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1"}).lessons(a="# A")
    (tmp_path / "bin/bwrap").chmod(0o755)
    book.env["PATH"] = f"{tmp_path / 'bin'}:{book.env['PATH']}"
    said = book("class", "up", "--seats", "1", status=3).text
    assert ("No permissions to create" in said, "--trust-attendees" in said) == (True, True)
    assert "--trust-attendees" in book("class", "up", "--seats", "1", "--hold", "none", status=2).text
    try:
        assert "seats run as you" in book("class", "up", "--seats", "1", "--hold", "none", "--trust-attendees").text
        assert "Test course" in run_in(seats_of(book)[0], f"print(open('{book.root}/book.yml').read())")
    finally:
        book("class", "down")
