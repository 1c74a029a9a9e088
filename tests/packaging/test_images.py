"""Both generated files, built and run by real Podman and Apptainer on a stand-in base."""

import hashlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML
from seating import seats_of
from support import REPOSITORY, BookFolder, cell, front, is_alive, missing, program, wait_for

pytestmark = pytest.mark.slow
VALUE = 'it\'s "$(touch hacked)" `x` {{ y }} \\'
SECRET = "the_answer_is_here = sum(range(1234567))"
# What NVIDIA's image has that could trip us: a PyTorch of its own, pinned packages, and no token.
LIKE_NVIDIAS = """\
FROM localhost/debian:test
RUN cd /usr/local/lib/python3*/dist-packages && mkdir torch-0.1+base.dist-info \\
 && echo "BASE, manual_seed = True, id" > torch.py \\
 && printf "Name: torch\\\\nVersion: 0.1+base\\\\n" > torch-0.1+base.dist-info/METADATA \\
 && echo "six==1.10.0" > /etc/constraint.txt && mkdir -p /usr/local/etc/jupyter \\
 && echo '{"ServerApp": {"ip": "0.0.0.0"}, "IdentityProvider": {"token": ""}}' \\
    > /usr/local/etc/jupyter/jupyter_server_config.json
ENV PIP_CONSTRAINT=/etc/constraint.txt
"""
INSIDE = front("outputs: [made]\nneeds: {packages: [six]}") + cell("""
    import json, os, resource, shutil, six, torch
    seen = [six.__version__, torch.BASE, os.environ["V"], os.getenv("SITE"), os.getenv("ONLY_OUTSIDE")]
    print(json.dumps([*seen, shutil.disk_usage("/dev/shm").total > 2**30, open("data/set/set.txt").read()]))
    !touch made; touch data/set/new 2>/dev/null && exit 1 || true
""")


def with_engines(book, home):
    book.env |= {"PATH": f"{home}/bin:{book.env['PATH']}", "ONLY_OUTSIDE": "1"}
    book.env |= {"CONTAINERS_STORAGE_CONF": f"{home}/storage.conf", "CONTAINERS_CONF": f"{home}/containers.conf"}
    return book


@pytest.fixture(scope="module")
def built(tmp_path_factory, request):
    """A book whose image each engine has built."""
    podman, apptainer = program("podman"), program("apptainer")
    if not (debian := os.environ.get("BOOTCAMP_TEST_BASE")) or os.geteuid():
        missing("this needs root, and a tar of Debian with pip in BOOTCAMP_TEST_BASE; .ci/run makes one")
    home = tmp_path_factory.mktemp("engines")
    # Committing a layer mostly waits for the disk.
    layers = tempfile.mkdtemp(dir="/dev/shm" if shutil.disk_usage("/dev/shm").free > 8e9 else home)
    request.addfinalizer(lambda: shutil.rmtree(layers, ignore_errors=True))
    book = with_engines(BookFolder(home / "book"), home)
    (home / "set.txt").write_text("shared")
    config = {
        "title": "Cöurse {{ x }}",
        "copyright": "{{ y }}",
        "environments": {"main": {"pip": ["six==1.16.0", "torch==2.13.0"], "apt": ["tree"], "env": {"V": VALUE}}},
        "data": {"set": {"url": (home / "set.txt").as_uri(), "sha256": hashlib.sha256(b"shared").hexdigest()}},
    }
    exercise = cell(f"def f():\n    ### BEGIN SOLUTION\n    {SECRET}\n    ### END SOLUTION")
    book.lessons(inside=INSIDE, exercise=exercise).write({
        "book.yml": json.dumps(config),
        "containers/main.constraints.txt": "idna==3.10\ntorch==2.13.0\n",
        "../storage.conf": f'[storage]\ndriver="overlay"\ngraphroot="{layers}"\nrunroot="{home}/running"\n'
        '[storage.options.overlay]\nskip_mount_home="true"\n',
        "../containers.conf": '[containers]\ndefault_ulimits=["nofile=1024:1024", "nproc=4096:4096"]\n'
        '[engine]\nruntime="runc"\n',
        "../base/Containerfile": LIKE_NVIDIAS,
        # Root, where it has given up a capability, cannot use Apptainer. An ordinary user can.
        "../bin/apptainer": f"#!/bin/sh\nexport APPTAINER_CACHEDIR={home}/cache APPTAINER_CONFIGDIR={home}/settings\n"
        f'exec unshare --map-user=65534 --map-group=65534 {apptainer} "$@"\n',
    })  # fmt: skip
    (home / "bin/apptainer").chmod(0o755)
    book.sh = lambda *words, **options: (
        subprocess.run(words, env=book.env, check=True, text=True, stdout=subprocess.PIPE, **options).stdout
    )
    book.sh(podman, "import", "--quiet", debian, "localhost/debian:test")
    book.sh(podman, "build", "--quiet", "--network=none", "--tag=localhost/base:test", home / "base")

    assert "STEP 1/" in book("containers", "--build", "podman", "--base", "localhost/base:test").text
    yield book
    book.sh(podman, "rm", "--all", "--force", "--time=0")
    book.sh(podman, "rmi", "--all", "--force")


@pytest.fixture(scope="module")
def both(built):
    """Apptainer's base is Podman's image less what the book asks for, so that JupyterLab is installed only once."""
    undo = "pip uninstall -y --break-system-packages six idna && dpkg --purge tree && rm -r /opt/bootcamp"
    built.sh("podman", "run", "--name=base", "--network=none", "course-x:main", "sh", "-c", undo)
    (base := built.root.parent / "unpacked").mkdir()
    built.sh("bash", "-ec", "set -o pipefail; podman export base | tar -xo --exclude='dev/*'; podman rm base", cwd=base)
    quick = ["--engine-option=--mksquashfs-args", "--engine-option=-comp lz4"]
    built("containers", "--build", "apptainer", "--fakeroot", "--base", base, *quick)
    return built


@pytest.mark.parametrize("engine", ["podman", "apptainer"])
def test_a_lesson_runs_in_the_image_with_its_packages_and_variables(both, engine):
    both.write({"book.local.yml": "runners: {local: {kind: local, env: {SITE: 'a,b c'}}}"})
    assert "Built" not in both("run", "lab1/inside", "--container", engine).text
    assert json.loads(both.printed("inside")) == ["1.16.0", True, VALUE, "a,b c", None, True, "shared"]
    result = both.results()["inside"]
    assert (result["cached"], result["versions"]["torch"]) == (False, "0.1+base")
    both("run", "lab1/inside", "--container", engine)
    assert both.results()["inside"]["cached"]


def test_a_lesson_runs_in_apptainer_under_slurm(both, cluster):
    book = with_engines(
        BookFolder(both.root, {"book.yml": (both.root / "book.yml").read_text()}, cluster), both.root.parent
    )
    ask = cell(
        "!echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SITE; tree --version >/dev/null; ls /opt/bootcamp/start.sh"
    )
    book.runner(partition="gpu", env={"SITE": "ours"}).lessons(job=front("needs: {gpus: 2, tools: [tree]}") + ask)
    book.lessons(wide=front("needs: {nodes: 2}") + cell("1"))
    book("run", "lab1/job", "lab1/wide", "--container", "apptainer")
    assert book.printed("job").split() == ["gpu001", "0,1", "ours", "/opt/bootcamp/start.sh"]
    assert book.results()["wide"]["reason"] == "tier full needs 2 nodes (found 1) in a container"


def test_verdicts_hold_in_a_container_and_none_is_left(built, tmp_path):
    built.lessons(
        false=cell("!false"),
        killed=cell("import os; os.kill(os.getpid(), 9)"),
        late=front("timeout: 3s") + cell("!touch mine; setsid --wait sleep 600"),
    )
    built("run", "lab1/false", "lab1/killed", "lab1/late", "--container", "podman", status=1)
    false, killed, late = built.results().values()
    assert ("`false`" in false["reason"], "SIGKILL" in killed["reason"], "timed out" in late["reason"]) == (True,) * 3
    assert Path(late["folder"], "mine").stat().st_uid == os.getuid()
    assert built.sh("podman", "ps", "--all", "--quiet") == ""

    process = built.lessons(late=cell("!touch started; sleep 600")).start("run", "lab1/late", "--container", "podman")
    wait_for(Path(late["folder"], "started").exists)
    process.kill()
    process.communicate()
    wait_for(lambda: built.sh("podman", "ps", "--all", "--quiet") == "")


@contextmanager
def jupyter(book, command, folder):
    with subprocess.Popen(
        ["bash", "-ec", command], cwd=folder, env=book.env, text=True, start_new_session=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    ) as process:  # fmt: skip
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                said += (line := process.stdout.readline())
                assert line, said
            wait_for(lambda: status_of(address[0]))
            yield address[0], re.search(r"Your token: (\w+)", said)[1]
        finally:
            os.killpg(process.pid, signal.SIGTERM)
            process.communicate()


def status_of(url):
    try:
        return urllib.request.urlopen(url).status
    except urllib.error.HTTPError as error:
        return error.code
    except urllib.error.URLError:
        return None


@pytest.mark.parametrize("way", ["Podman", "Apptainer", "an arbitrary user"])
def test_the_guides_command_starts_jupyterlab_with_a_token_and_keeps_work(both, tmp_path, way):
    both("render")
    guide = both.tree("workspace")["deployment.md"].decode()
    command = re.search(rf"## {way if way[0].isupper() else 'Podman'}\n.*?mkdir -p my-work\n(.*?)\n```", guide, re.S)[1]
    command = command.replace("--device=nvidia.com/gpu=all", "").replace("main.sif", f"{both.build}/images/main.sif")
    work = tmp_path / "my-work"
    (work / "lab1").mkdir(parents=True)
    (work / "lab1/inside.ipynb").write_text("mine")
    if way == "an arbitrary user":
        command = command.replace("--user=0", "--user=1000650000:0")
        for folder in (work, work / "lab1"):
            folder.chmod(0o775)
    with jupyter(both, f"exec {command}", tmp_path) as (address, token):
        notebook = f"{address}/api/contents/start_here.ipynb"
        assert [status_of(notebook + query) for query in ("", "?token=wrong", f"?token={token}")] == [403, 403, 200]
        port = f"{int(address.rpartition(':')[2]):04X}"
        assert re.findall(rf"(\w+):{port} 0+:0000 0A", Path("/proc/net/tcp").read_text()) == ["0100007F"]
    assert (work / "lab1/inside.ipynb").read_text() == "mine"
    assert "YOUR CODE HERE" in (exercise := (work / "lab1/exercise.ipynb").read_text())
    assert SECRET not in exercise


def test_both_images_have_the_same_packages_and_labels(both):
    listing = ["python3", "-m", "pip", "list", "--format=freeze"]
    image = both.build / "images/main.sif"
    packages = both.sh("podman", "run", "--rm", "--network=none", "course-x:main", *listing)
    assert packages == both.sh("apptainer", "exec", "--cleanenv", "--no-home", image, *listing)
    assert {"idna==3.10", "torch==0.1+base"} <= set(packages.split())
    labels = json.loads(both.sh("podman", "inspect", "course-x:main"))[0]["Labels"]
    assert labels["org.opencontainers.image.title"] == "Cöurse {{ x }}"
    assert f"org.bootcamp.spec: {labels['org.bootcamp.spec']}" in both.sh("apptainer", "inspect", image)


def test_a_failed_build_shows_the_end_of_its_log(built, tmp_path):
    book = with_engines(BookFolder(tmp_path / "book"), built.root.parent).lessons(a="")
    book.write({"containers/install.py": "raise SystemExit('no such package')"})
    assert "no such package" in book("containers", "--build", "podman", "--base", "localhost/base:test", status=3).text
    book.write({"containers/install.py": ""})
    text = book("containers", "--build", "podman", "--base", "localhost/base:test", status=1).text
    assert "fails its smoke test" in text
    assert "No module named jupyterlab" in text


@pytest.mark.parametrize("engine", ["podman", "apptainer"])
def test_a_seat_in_a_container_sees_its_workspace_and_leaves_nothing(both, engine):
    try:
        both("class", "up", "--seats", "2", "--container", engine)
        ada, bob = seats_of(both)
        assert (ada.answer(), ada.answer(bob.token), bob.answer()) == (200, 403, 200)
        server = next(each.pid for each in psutil.net_connections("tcp") if each.laddr.port == ada.port and each.pid)
        seen = Path(f"/proc/{server}/root")
        assert (seen / str(ada.workspace)[1:] / "lab1/inside.ipynb").exists()
        # Apptainer shares /tmp, where this book is, so another file of the host's stands in there.
        hidden = [bob.workspace, both.root / "labs"] if engine == "podman" else [Path(program("podman"))]
        assert [path for path in hidden if (seen / str(path)[1:]).exists()] == []
    finally:
        both("class", "down")
    assert (ada.answer(), is_alive(server), both.sh("podman", "ps", "--all", "--quiet")) == (None, False, "")


def test_a_pod_starts_as_its_manifest_says(built, tmp_path):
    book = BookFolder(tmp_path / "book").lessons(a="")
    book("class", "up", "--seats", "1", "--kubernetes")
    secret, _, deployment, *_ = YAML(typ="safe").load_all(book.build / "class/kubernetes/seats.yaml")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    with socket.create_server(("127.0.0.1", 0)) as trial:
        port = trial.getsockname()[1]
    # A pod has a network of its own, where this container has ours.
    words = [word.replace("0.0.0.0", "127.0.0.1").replace("8888", str(port)) for word in container["args"]]
    limits = ["--user=1000", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--network=host"]
    command = ["podman", "run", "--rm", *limits, "--env=JUPYTER_TOKEN", "course-x:main", *words]
    env = built.env | {"JUPYTER_TOKEN": (token := secret["stringData"]["token"])}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as pod:
        try:
            ready = f"http://127.0.0.1:{port}{container['readinessProbe']['httpGet']['path']}"
            assert wait_for(lambda: status_of(ready)) == 200
            assert [status_of(f"{ready}/contents/start_here.ipynb?token={each}") for each in ("", token)] == [403, 200]
        finally:
            pod.terminate()
        assert token not in pod.stdout.read()


def test_the_nightly_jobs_own_commands_fail_once_the_image_has_lost_a_tool(built, tmp_path):
    config = json.loads((built.root / "book.yml").read_text()) | {"title": "Nightly", "ci": {"engine": "podman"}}
    config["environments"]["main"]["base"] = "localhost/base:test"
    book = with_engines(BookFolder(tmp_path / "book", {"book.yml": json.dumps(config)}), built.root.parent)
    tiers = front("tiers: [{name: full, needs: {tools: [tree]}}, {name: plain, omits: the tree}]")
    book.lessons(a=tiers + cell("!tree --version", "tier-full"))
    book.write({"containers/main.constraints.txt": (built.root / "containers/main.constraints.txt").read_text()})("ci")
    steps = YAML(typ="safe").load(book.root / ".github/workflows/bootcamp.yml")["jobs"]["nightly"]["steps"]
    commands = [step["run"].split()[1:] for step in steps if step.get("run", "").startswith("bootcamp ")]

    def nightly():
        return {words[0]: book(*words, status=None) for words in commands}

    first = nightly()
    assert {name: done.status for name, done in first.items()} == {
        "containers": 0,
        "doctor": 0,
        "build": 0,
        "record": 0,
    }
    assert "tree v" in book.printed("a")
    recorded = (book.root / "labs/lab1/a.recording.json").read_bytes()

    recipe = (REPOSITORY / "containers/Dockerfile.j2").read_text()
    book.write({"containers/Dockerfile.j2": f"{recipe}USER 0\nRUN rm /usr/bin/tree\n"})
    second = nightly()
    assert (second["containers"].status, second["build"].status) == (0, 1)
    assert "tier plain, which omits the tree" in second["doctor"].text
    assert "it ran on tier plain, but was recorded on tier full" in (book.build / "summary.md").read_text()
    assert (book.root / "labs/lab1/a.recording.json").read_bytes() == recorded


def test_a_lesson_edit_reinstalls_nothing_and_a_new_image_is_not_cached(built):
    """Last, since it leaves the environment changed."""
    built("run", "lab1/inside", "--container", "podman")
    built.write({"labs/lab2/new.md": "# New"})("containers", "--build", "podman", "--base", "localhost/base:test")
    assert re.search(
        r"RUN python3 /opt/bootcamp/install.py.*\n--> Using cache", built.tree("images")["main.podman.log"].decode()
    )
    assert "changed: image" in built("run", "lab1/inside", "--container", "podman", "--dry-run").text

    built.write({"book.yml": (built.root / "book.yml").read_text().replace('"env": {', '"env": {"W": "1", ')})
    assert "to be built first" in built("run", "lab1/inside", "--container", "podman", "--dry-run").text
    assert "which passes its smoke test" in built("run", "lab1/inside", "--container", "podman").text
