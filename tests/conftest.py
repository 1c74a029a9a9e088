import os
import sys
import tempfile

import pytest
from slurm_testbed import Cluster
from support import IS_THOROUGH, BookFolder, chromium, missing, program

# As the program does, to save seconds in each test process.
sys.modules.setdefault("rfc3987_syntax", None)

# On a login node, no test may reach the real cluster.
for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH"))]:
    del os.environ[name]
os.environ["SLURM_CONF"] = os.devnull
# Nor may one reach this machine's own Docker.
os.environ["DOCKER_HOST"] = f"unix://{os.devnull}"
# Classes are kept here, and not in the home folder of whoever runs the tests.
STATE = tempfile.TemporaryDirectory(prefix="state-")
os.environ["XDG_STATE_HOME"] = STATE.name
# The workers inherit the folder of the process that starts them.
SHARED = tempfile.TemporaryDirectory(prefix="shared-")
os.environ.setdefault("BOOTCAMP_TEST_SHARED", SHARED.name)
# Under `make test`, a lesson's make would take itself for a sub-make, and word its messages differently.
for name in ("MAKELEVEL", "MAKEFLAGS", "MFLAGS"):
    os.environ.pop(name, None)
# These start first, so that no worker is left with one of them at the end.
LONGEST = ("tests/packaging/test_images", "tests/packaging/test_ranks", "tests/labs/test_course", "tests/run/test_verd")


def pytest_collection_modifyitems(items):
    """A test that is marked `engines` is for those alone. One that uses the cluster is marked `slurm`."""

    def is_wanted(item):
        marker = item.get_closest_marker("engines")
        return not marker or item.callspec.params["built"] in marker.args

    items[:] = filter(is_wanted, items)
    for item in items:
        if "cluster" in item.fixturenames or "slurm" in item.nodeid:
            item.add_marker("slurm")
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not IS_THOROUGH:
        missing("it takes long; give THOROUGH=1")


@pytest.fixture
def book(tmp_path):
    return BookFolder(tmp_path / "book")


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as started:
        yield started


@pytest.fixture
def slurm_book(tmp_path, cluster):
    yield BookFolder(tmp_path / "book", cluster=cluster).runner(partition="gpu")
    cluster.reset()


@pytest.fixture(params=["local", "slurm"])
def either_book(request, tmp_path):
    """A book on each back end, with no GPU on either."""
    if request.param == "local":
        return BookFolder(tmp_path / "book").as_ordinary_user()
    return BookFolder(tmp_path / "book", cluster=request.getfixturevalue("cluster"))


@pytest.fixture(scope="module")
def browser():
    with chromium(program("chromium")) as launched:
        yield launched
