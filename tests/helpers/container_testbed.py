"""Debian's Docker engine, rootless Podman and Apptainer, as an ordinary user has them, and base images for them."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import contextmanager, suppress
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

import psutil
from ordinary_users import TEACHER, OrdinaryUsers, give_to_teacher
from packaging.requirements import Requirement
from support import missing, program, wait_for

from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.model.schema import Environment

PACKAGES = "usr/local/lib/python3.11/dist-packages"
# The daemon writes to all three. It has no bridge and touches no firewall, so builds use the host's network.
DOCKER = """\
mkdir upper work
mount -t overlay none -o lowerdir=/etc,upperdir=upper,workdir=work /etc
mount -t tmpfs none /run
mount --mkdir -t tmpfs none /opt/containerd
exec dockerd --data-root "$PWD/data" --host "unix://$PWD/socket" --group "$(stat -c %g ..)" --cgroup-parent "$0" \\
    --bridge none --iptables=false --ip-forward=false --ip-masq=false
"""
# What NVIDIA's image has that could trip us: a PyTorch of its own, pinned packages, a banner, TF32, and no token.
LIKE_NVIDIAS = {
    f"{PACKAGES}/torch.py": "import types\nBASE, manual_seed, __version__ = True, id, '0.1'\n"
    "version = types.SimpleNamespace(cuda=None)\n",
    f"{PACKAGES}/torch-0.1+base.dist-info/METADATA": "Name: torch\nVersion: 0.1+base\n",
    f"{PACKAGES}/cuda_pathfinder-0.1.dist-info/METADATA": "Name: cuda-pathfinder\nVersion: 0.1\n",
    f"{PACKAGES}/cuda_pathfinder-0.1.dist-info/RECORD": "cuda_pathfinder-0.1.dist-info/METADATA,,\n",
    "etc/entrypoint.sh": 'printf "\\n=============\\n== PyTorch ==\\n"; exec "$@"\n',
    ".singularity.d/env/10-docker2singularity.sh": "export TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1\n",
    "etc/constraint.txt": "tomli==1.0.0\n",
    "usr/local/etc/jupyter/jupyter_server_config.json": '{"ServerApp": {"ip": "0.0.0.0"}, '
    '"IdentityProvider": {"token": ""}}',
}


def debian_with_jupyterlab(folder):
    """It has python3, and no python."""
    if not (debian := os.environ.get("BOOTCAMP_TEST_BASE")) or os.geteuid():
        missing("this needs root, and a tar of Debian with pip in BOOTCAMP_TEST_BASE; .ci/run makes one")
    # Installing takes ten times as long as copying, so one worker does it for all.
    installed = Path(os.environ["BOOTCAMP_TEST_SHARED"], "debian")
    with installed.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            _install(debian, Path(tempfile.mkdtemp(dir=installed.parent), "debian")).rename(installed)
    subprocess.run(["cp", "-a", installed, folder], check=True)
    return folder


def _install(debian, folder):
    folder.mkdir()
    subprocess.run(["tar", "-xf", debian, "--exclude=./dev/*", "-C", folder], check=True)
    # Docker cannot mount a site's certificates into a build, so its base must have them.
    shutil.copy(os.environ.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt"), folder / "etc/site.crt")
    (folder / "etc/pip.conf").write_text("[global]\ncert = /etc/site.crt\n")
    install = ["python3", "-m", "pip", "install", "-q", "--break-system-packages", *Environment().requirements]
    subprocess.run([program("chroot"), folder, *install], env={"PATH": os.defpath}, check=True, capture_output=True)
    return folder


def linked_copy(source, folder, files):
    subprocess.run(["cp", "-al", source, folder], check=True)
    for name, text in files.items():
        write_atomically(folder / name, text.encode())
    return folder


def like_nvidias(debian, folder):
    """It also holds a package index with `indexed`, and a git repository with `cloned`."""
    project = "[project]\nname = 'cloned'\nversion = '1'\n"
    linked_copy(debian, folder, LIKE_NVIDIAS | {"srv/git/pyproject.toml": project, "srv/git/cloned.py": ""})
    for words in (["init"], ["add", "."], ["-c", "user.name=x", "-c", "user.email=x", "commit", "--message=x"]):
        subprocess.run([program("git"), *words], cwd=folder / "srv/git", check=True, capture_output=True)
    name = "bootcamp_test_indexed-1"
    (index := folder / "srv/index/bootcamp-test-indexed").mkdir(parents=True)
    (index / "index.html").write_text(f'<a href="{name}-py3-none-any.whl">wheel</a>')
    with zipfile.ZipFile(index / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("indexed.py", "")
        wheel.writestr(f"{name}.dist-info/METADATA", "Metadata-Version: 2.1\nName: bootcamp-test-indexed\nVersion: 1\n")
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}.dist-info/RECORD", "")
    return folder


def with_our_packages(debian, folder, names, files):
    """A base with this Python's own copy of these packages, since PyTorch is too large to fetch again."""
    if sys.version_info[:2] != (3, 11):
        missing("Debian 12's Python cannot use this Python's packages")
    linked_copy(debian, folder, files)
    wanted, present = list(names), {each.name for each in metadata.distributions(path=[str(folder / PACKAGES)])}
    while wanted:
        if (package := metadata.distribution(wanted.pop())).name not in present:
            present.add(package.name)
            needs = map(Requirement, package.requires or ())
            wanted += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
            _copy_package(package, folder / PACKAGES)
    return folder


def _copy_package(package, folder):
    names = [str(path) for path in package.files if path.parts[0] != ".."]
    # An image is read-only, so without these every rank would compile PyTorch again.
    compiled = [cache_from_source(name) for name in names if name.endswith(".py")]
    for name in {*names, *compiled}:
        if (source := package.locate_file(name)).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, folder / name)


@contextmanager
def engine_for_teacher(engine, home):
    """Yields what goes in front of that user's commands."""
    program(engine)
    with OrdinaryUsers() as users:
        (runtime := users.home / TEACHER / "run").mkdir(mode=0o700)
        give_to_teacher(runtime)
        give_to_teacher(home)
        prefix = [*users.enter, *users.become(TEACHER), f"XDG_RUNTIME_DIR={runtime}"]
        if engine == "docker":
            with _docker(users) as host:
                yield [*prefix, f"DOCKER_HOST={host}"]
        elif engine == "podman":
            with _podman(users, runtime):
                yield prefix
        else:
            yield prefix


@contextmanager
def _docker(users):
    program("dockerd")
    (folder := users.home / TEACHER / "docker").mkdir()
    cgroup = f"bootcamp-test-{os.getpid()}"
    namespaces = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen([*namespaces, "sh", "-ec", DOCKER, f"/{cgroup}"], cwd=folder, stdout=log, stderr=log)
    try:
        ask = ["docker", "--host", host := f"unix://{folder}/socket", "info"]
        wait_for(lambda: daemon.poll() is not None or not subprocess.run(ask, capture_output=True).returncode)
        assert daemon.poll() is None, (folder / "log").read_text()[-2000:]
        yield host
    finally:
        for each in psutil.Process(daemon.pid).children() if daemon.poll() is None else ():
            each.terminate()
        daemon.wait()
        for each in Path("/sys/fs/cgroup").glob(f"**/{cgroup}"):
            with suppress(OSError):
                each.rmdir()


@contextmanager
def _podman(users, runtime):
    program("newuidmap")
    settings = '[engine]\nruntime="runc"\ncgroup_manager="cgroupfs"\nevents_logger="file"\n'
    write_atomically(users.home / TEACHER / ".config/containers/containers.conf", settings.encode())
    # Debian's default copies the whole image for each step of a build.
    write_atomically(users.home / TEACHER / ".config/containers/storage.conf", b'[storage]\ndriver="overlay"\n')
    give_to_teacher(users.home / TEACHER)
    started = time.time()
    try:
        yield
    finally:
        # Podman leaves a process to hold its user namespace.
        for path in runtime.rglob("pause.pid"):
            with suppress(psutil.Error):
                if (pause := psutil.Process(int(path.read_text()))).create_time() > started - 1:
                    pause.kill()
