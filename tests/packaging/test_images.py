"""Both generated files, built and run by an ordinary user, with real Docker, rootless Podman and Apptainer."""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import secret_lessons
from container_testbed import PACKAGES, debian_with_jupyterlab, engine_for_teacher, like_nvidias
from ordinary_users import TEACHER_ID, give_to_teacher
from packed import holders
from ruamel.yaml import YAML
from seating import seats_of
from support import REPOSITORY, BookFolder, cell, front, is_alive, notebook_json, wait_for

pytestmark = pytest.mark.slow
VALUE = 'it\'s "$(touch hacked)" `x` {{ y }} \\'
SECRET = "the_answer_is_here = sum(range(1234567))"
INSIDE = front("outputs: [made]\nneeds: {packages: [tomli, indexed, cloned]}") + cell("""
    import json, os, shutil, tomli, torch, cuda.pathfinder
    assert os.environ["TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"] == "0"
    assert (open("/opt/steps/value").read(), open("/opt/steps/folder").read().strip()) == (os.environ["V"], "/")
    seen = [tomli.__version__, torch.BASE, os.environ["V"], os.getenv("SITE"), os.getenv("ONLY_OUTSIDE")]
    print(json.dumps([*seen, shutil.disk_usage("/dev/shm").total > 2**30, open("data/set/set.txt").read()]))
    !python -c 'open("made", "w")'; touch data/set/new 2>/dev/null && exit 1 || true
""")
LIKE_NVIDIAS = [
    "ENV PIP_CONSTRAINT=/etc/constraint.txt",
    "ENV TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1",
    'ENTRYPOINT ["sh", "/etc/entrypoint.sh"]',
]
QUICK = ["--engine-option=--mksquashfs-args", "--engine-option=-comp lz4"]


def only(*engines):
    """conftest.py drops the test for the other engines."""
    return pytest.mark.engines(*engines)


def as_teacher(book, prefix):
    def sh(*words, **options):
        command = [*prefix, *words]
        return subprocess.run(command, env=book.env, check=True, text=True, stdout=subprocess.PIPE, **options).stdout

    book.as_user, book.sh, book.is_teachers = prefix, sh, True
    book.env["ONLY_OUTSIDE"] = "1"
    return book


def beside(built, tmp_path, files=None):
    return as_teacher(BookFolder(tmp_path / "book", files), built.as_user)


def on_cluster(built, cluster):
    book = BookFolder(built.root, {"book.yml": (built.root / "book.yml").read_text()}, cluster)
    book.env |= dict(word.split("=") for word in built.as_user if word.startswith("DOCKER_HOST="))
    return book


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    folder = debian_with_jupyterlab(tmp_path_factory.mktemp("bases") / "debian")
    like_nvidias(folder, folder.with_name("nvidia"))
    give_to_teacher(folder.parent)
    yield folder
    shutil.rmtree(folder.parent)


@pytest.fixture(scope="module", params=["docker", "podman", "apptainer"])
def built(tmp_path_factory, request, debian):
    """A book whose image one engine has built."""
    engine, home = request.param, tmp_path_factory.mktemp(request.param)
    (home / "set.txt").write_text("shared")
    pip = ["tomli==2.2.1", "torch==2.13.0", "bootcamp-test-indexed", "iniconfig", "cuda-pathfinder==1.8.1"]
    pip.append("cloned @ git+file://localhost/srv/git")
    steps = ['mkdir /opt/steps && cd /opt/steps && printf %s "$V" > value', "tree --version && pwd > /opt/steps/folder"]
    environment = {"pip": pip, "indexes": "file:///srv/index", "apt": ["tree"], "env": {"V": VALUE}, "run": steps}
    config = {
        "title": "Cöurse {{ x }}",
        "copyright": "{{ y }}",
        "environments": {"main": environment},
        "data": {"set": {"url": (home / "set.txt").as_uri(), "sha256": hashlib.sha256(b"shared").hexdigest()}},
    }
    exercise = cell(f"def f():\n    ### BEGIN SOLUTION\n    {SECRET}\n    ### END SOLUTION")
    files = {"book.yml": json.dumps(config), "containers/main.constraints.txt": "iniconfig==2.0.0\ntorch==2.13.0\n"}
    with engine_for_teacher(engine, home) as prefix:
        book = as_teacher(BookFolder(home / "book", files).lessons(inside=INSIDE, exercise=exercise), prefix)
        book.engine, book.base, flags = engine, "localhost/base:test", []
        if engine == "apptainer":
            book.base, flags = debian.with_name("nvidia"), ["--fakeroot", *QUICK]
            book.run_inside = ["apptainer", "exec", "--cleanenv", "--no-home", book.build / "images/main.sif"]
        else:
            load = shlex.join([engine, "import", *(f"--change={each}" for each in LIKE_NVIDIAS), "-", book.base])
            book.sh(
                "bash", "-c", f"set -o pipefail; tar --owner=0 --group=0 -c . | {load}", cwd=debian.with_name("nvidia")
            )
            book.run_inside = [engine, "run", "--rm", "--network=none", "course-x:main"]
        book.build_flags = ["containers", "--build", engine, "--base", book.base, *flags]
        assert "which passes its smoke test" in book(*book.build_flags).text
        yield book
    shutil.rmtree(home)


def containers_of(book):
    if book.engine != "apptainer":
        return book.sh(book.engine, "ps", "--all", "--quiet").split()
    image = str(book.build / "images/main.sif")
    return [each for each in psutil.process_iter(["environ"]) if image in (each.info["environ"] or {}).values()]


def test_a_secret_reaches_the_container_through_no_file_or_command_line(built):
    built.lessons(secret=secret_lessons.NEEDS_A_SECRET)
    built.env["COURSE_LOGIN"] = secret_lessons.SECRET
    try:
        built("run", "lab1/secret", "--container", built.engine, status=1)
    finally:
        del built.env["COURSE_LOGIN"]
        (built.root / "labs/lab1/secret.md").unlink()
    assert built.results()["secret"]["reason"] == "SystemError: it arrived: ***"
    assert holders(built.build / "work", secret_lessons.SECRET) == []


def test_a_lesson_runs_in_the_image_with_its_packages_and_variables(built):
    built.write({"book.local.yml": "runners: {local: {kind: local, env: {SITE: 'a,b c'}}}"})
    assert "Built" not in built("run", "lab1/inside", "--container", built.engine).text
    assert json.loads(built.printed("inside")) == ["2.2.1", True, VALUE, "a,b c", None, True, "shared"]
    result = built.results()["inside"]
    assert (result["cached"], result["versions"]["torch"]) == (False, "0.1+base")
    built("run", "lab1/inside", "--container", built.engine)
    assert built.results()["inside"]["cached"]


def test_a_plain_folder_is_tested_in_an_image(built, tmp_path):
    folder = beside(built, tmp_path, {"a.ipynb": notebook_json("import indexed", "!tree a.ipynb")})
    flags = ["--image", built.run_inside[-1], "--container", built.engine, "--output", tmp_path / "out"]
    assert "1 passed" in folder("test", *flags).text


def test_the_image_has_its_pins_and_labels(built):
    packages = built.sh(*built.run_inside, "python3", "-m", "pip", "list", "--format=freeze")
    assert {"iniconfig==2.0.0", "torch==0.1+base"} <= set(packages.split())
    labels = built.sh(built.engine, "inspect", built.run_inside[-1])
    assert ("org.bootcamp.spec" in labels, "Cöurse {" in labels) == (True, True)


def test_a_new_books_own_lesson_runs(built, tmp_path):
    built("new", "book", built.root.with_name("new"))
    shutil.copytree(built.root.with_name("new") / "labs/lab1", built.root / "labs/new")
    built("run", "new", "--container", built.engine)
    assert [each["status"] for each in built.report()["lessons"]] == ["passed"]


def test_verdicts_hold_in_a_container_and_none_is_left(built):
    built.lessons(
        false=cell("!false"),
        killed=cell("import os; os.kill(os.getpid(), 9)"),
        late=front("timeout: 3s") + cell("!touch mine; setsid --wait sleep 600"),
    )
    built("run", "lab1/false", "lab1/killed", "lab1/late", "--container", built.engine, status=1)
    false, killed, late = built.results().values()
    assert ("`false`" in false["reason"], "SIGKILL" in killed["reason"], "timed out" in late["reason"]) == (True,) * 3
    assert Path(late["folder"], "mine").stat().st_uid == TEACHER_ID
    assert containers_of(built) == []

    built.lessons(late=cell("!touch started; sleep 600"))
    process = built.start("run", "lab1/late", "--container", built.engine)
    wait_for(Path(late["folder"], "started").exists)
    assert containers_of(built)
    process.kill()
    process.communicate()
    wait_for(lambda: containers_of(built) == [])


@only("podman")
def test_podman_works_where_the_runtime_folder_is_missing(built):
    book = as_teacher(BookFolder(built.root, {"book.yml": (built.root / "book.yml").read_text()}), built.as_user)
    book.as_user = [*built.as_user, "XDG_RUNTIME_DIR=/run/user/absent"]
    book("run", "lab1/inside", "--container", "podman", "--force")


@only("apptainer")
def test_triton_is_shown_the_drivers_library_where_apptainer_binds_it(built):
    *start, image = built.run_inside
    ask = [image, "sh", "-c", "echo $TRITON_LIBCUDA_PATH"]
    (library := built.root.with_name("libcuda.so.1")).touch()
    driver = f"--bind={library}:/.singularity.d/libs/{library.name}"
    assert (built.sh(*start, *ask), built.sh(*start, driver, *ask)) == ("\n", "/.singularity.d/libs\n")


@only("docker", "apptainer")
def test_srun_in_a_container_starts_tasks_in_the_image_and_nothing_on_the_host(built, cluster, tmp_path):
    book = on_cluster(built, cluster).runner(partition="gpu", env={"SITE": "ours"})
    gpus = 2 if built.engine == "apptainer" else 0
    ask = "!srun bash -c 'echo $SLURMD_NODENAME $SITE $(ls /opt/bootcamp/s*) $(basename $PWD) $CUDA_VISIBLE_DEVICES'"
    needs = front(f"needs: {{nodes: 2, gpus: {gpus}, tools: [tree, srun]}}")
    refused = [
        "srun --prolog=/bin/true true",
        "srun -w /etc/passwd true",
        "scontrol update NodeName=gpu001",
        "sbatch x",
    ]
    book.lessons(
        wide=needs + cell(ask), refused=needs + "".join(cell(f"!if {each}; then exit 1; fi") for each in refused)
    )
    book.lessons(stuck=front("timeout: 15s\nneeds: {nodes: 2}") + cell("!srun sleep 600"))
    book("run", "lab1/wide", "lab1/refused", "lab1/stuck", "--container", built.engine, status=1)
    assert {name: each["status"] for name, each in book.results().items()} == {
        "wide": "passed", "refused": "passed", "stuck": "failed",
    }  # fmt: skip
    assert sorted(map(str.split, re.sub(r"\d,\d", "two", book.printed("wide")).splitlines())) == [
        [node, "ours", "/opt/bootcamp/start.sh", "lab1", *["two"] * bool(gpus)] for node in ("gpu001", "gpu002")
    ]
    assert book.printed("refused").count("inside this container") == 3
    wait_for(lambda: containers_of(built) == [])


@contextmanager
def jupyter(book, command, folder):
    with subprocess.Popen(
        [*book.as_user, "bash", "-ec", command], cwd=folder, env=book.env, text=True, start_new_session=True,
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


@pytest.mark.parametrize("user", ["as the guide says", "an arbitrary one"])
def test_the_guides_command_starts_jupyterlab_with_a_token_and_keeps_work(built, tmp_path, user):
    built("render")
    guide = built.tree("workspace")["deployment.md"].decode()
    command = re.search(rf"## {built.engine.title()}\n.*?mkdir -p my-work\n(.*?)\n```", guide, re.S)[1]
    command = re.sub(r"--device=nvidia.com/gpu=all|--gpus=all", "", command)
    command = command.replace("main.sif", f"{built.build}/images/main.sif")
    work = tmp_path / "my-work"
    (work / "lab1").mkdir(parents=True)
    (work / "lab1/inside.ipynb").write_text("mine")
    give_to_teacher(tmp_path)
    if user == "an arbitrary one":
        command = re.sub(r'--user=0|"--user=.*?"', "--user=54321:0", command)
        for folder in (work, work / "lab1"):
            folder.chmod(0o777)
    with jupyter(built, f"exec {command}", tmp_path) as (address, token):
        notebook = f"{address}/api/contents/start_here.ipynb"
        assert [status_of(notebook + query) for query in ("", "?token=wrong", f"?token={token}")] == [403, 403, 200]
        port = f"{int(address.rpartition(':')[2]):04X}"
        assert re.findall(rf"(\w+):{port} 0+:0000 0A", Path("/proc/net/tcp").read_text()) == ["0100007F"]
    assert (work / "lab1/inside.ipynb").read_text() == "mine"
    assert "YOUR CODE HERE" in (exercise := (work / "lab1/exercise.ipynb").read_text())
    assert SECRET not in exercise


@only("docker", "podman")
def test_a_failed_build_shows_the_end_of_its_log(built, tmp_path):
    book = beside(built, tmp_path).lessons(a="").write({"containers/install.py": "raise SystemExit('no such package')"})
    assert "no such package" in book(*built.build_flags, status=3).text
    book.write({"containers/install.py": f"import shutil; shutil.rmtree('/{PACKAGES}/jupyterlab')"})
    text = book(*built.build_flags, status=1).text
    assert "fails its smoke test" in text
    assert "No module named jupyterlab" in text


@only("docker")
def test_an_engine_that_cannot_give_the_smoke_test_a_gpu_says_so(built, tmp_path):
    book = beside(built, tmp_path).lessons(a="").write({"containers/install.py": ""})
    book.fake_gpus(1)
    assert "the image was not tried on a GPU" in book(*built.build_flags).text


def test_a_seat_in_a_container_sees_its_workspace_and_leaves_nothing(built):
    try:
        built("class", "up", "--seats", "2", "--container", built.engine)
        ada, bob, *_ = seats_of(built)
        assert (ada.answer(), ada.answer(bob.token), bob.answer()) == (200, 403, 200)
        server = next(each.pid for each in psutil.net_connections("tcp") if each.laddr.port == ada.port and each.pid)
        seen = Path(f"/proc/{server}/root")
        assert (seen / str(ada.workspace)[1:] / "lab1/inside.ipynb").exists()
        hidden = [bob.workspace, built.root / "labs", Path(f"/proc/{os.getpid()}")]
        assert [path for path in hidden if (seen / str(path)[1:]).exists()] == []
    finally:
        built("class", "down")
    assert (ada.answer(), is_alive(server)) == (None, False)
    # Docker's daemon removes a stopped container in its own time.
    wait_for(lambda: not containers_of(built), 15)


@only("podman")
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
    command = [*built.as_user, "podman", "run", "--rm", *limits, "--env=JUPYTER_TOKEN", "course-x:main", *words]
    env = built.env | {"JUPYTER_TOKEN": (token := secret["stringData"]["token"])}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as pod:
        try:
            ready = f"http://127.0.0.1:{port}{container['readinessProbe']['httpGet']['path']}"
            assert wait_for(lambda: status_of(ready)) == 200
            assert [status_of(f"{ready}/contents/start_here.ipynb?token={each}") for each in ("", token)] == [403, 200]
        finally:
            pod.terminate()
        assert token not in pod.stdout.read()


@only("podman")
def test_the_nightly_jobs_own_commands_fail_once_the_image_has_lost_a_tool(built, tmp_path):
    config = json.loads((built.root / "book.yml").read_text()) | {"title": "Nightly", "ci": {"engine": "podman"}}
    config["environments"]["main"]["base"] = built.base
    book = beside(built, tmp_path, {"book.yml": json.dumps(config)})
    tiers = front("tiers: [{name: full, needs: {tools: [tree]}}, {name: plain, omits: the tree}]")
    book.lessons(a=tiers + cell("!tree --version", "tier-full"))
    book.write({"containers/main.constraints.txt": (built.root / "containers/main.constraints.txt").read_text()})("ci")
    steps = YAML(typ="safe").load(book.root / ".github/workflows/bootcamp.yml")["jobs"]["nightly"]["steps"]
    lines = [line for step in steps for line in step.get("run", "").splitlines()]
    commands = [line.split()[1:] for line in lines if line.startswith("bootcamp ")]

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


@only("podman")
def test_a_trial_of_another_base_shows_what_it_breaks_and_leaves_the_image_alone(built, tmp_path):
    recipe = f"FROM {built.base}\nRUN echo 'BASE = False; del BASE' >> /{PACKAGES}/torch.py\n"
    built.sh("podman", "build", "--network=none", "--tag=localhost/base:next", "-", input=recipe)
    built("run", "lab1/inside", "--container", "podman")
    today = shutil.copy(built.build / "report.json", built.root / "today.json")
    built("run", "lab1/inside", "--container", "podman", "--base", "localhost/base:next", status=1)
    compared = built("compare", today, built.build / "report.json", status=1).text
    assert ("Changed: image podman" in compared, "has no attribute 'BASE'" in compared) == (True, True), compared
    assert "podman on localhost/base:next: 1 run, 1 failed" in built("history", "lab1/inside").text
    assert "Built" not in built("run", "lab1/inside", "--container", "podman").text


@only("podman")
def test_a_lesson_edit_reinstalls_nothing_and_a_new_image_is_not_cached(built):
    """Last, since it leaves the environment changed."""
    built("run", "lab1/inside", "--container", "podman")
    built.write({"labs/lab2/new.md": "# New"})("containers", "--build", "podman", "--base", built.base)
    assert re.search(
        r"RUN python3 /opt/bootcamp/install.py.*\n--> Using cache", built.tree("images")["main.podman.log"].decode()
    )
    assert "changed: image" in built("run", "lab1/inside", "--container", "podman", "--dry-run").text

    built.write({"book.yml": (built.root / "book.yml").read_text().replace('"env": {', '"env": {"W": "1", ')})
    assert "to be built first" in built("run", "lab1/inside", "--container", "podman", "--dry-run").text
    assert "which passes its smoke test" in built("run", "lab1/inside", "--container", "podman").text
