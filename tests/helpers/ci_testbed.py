"""act and gitlab-ci-local, which execute a workflow with no container and no network, in a new clone each time."""

import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from support import Done, git, missing, program

from bootcamp_build.diagnostics import without_colour

ACTIONS = (
    "setup-python@v6",
    "upload-artifact@v4",
    "upload-pages-artifact@v4",
    "download-artifact@v5",
    "deploy-pages@v4",
)
INPUTS = ("name", "path", "pattern", "overwrite", "merge-multiple", "artifact_name", "python-version")
# The doctor asks Podman for its version, and Podman writes to these.
APART = 'ip link set lo up; for each in /run /var/lib /dev/shm; do mount -t tmpfs none $each; done; exec "$@"'


def shortcut_wheel(folder):
    """Installing it gives a new venv this Python's packages, in a second where bootcamp's own would take a minute."""
    path = folder / "shortcut-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("shortcut.pth", f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
        wheel.writestr("shortcut-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shortcut\nVersion: 1\n")
        wheel.writestr("shortcut-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(
            "shortcut-1.dist-info/entry_points.txt", "[console_scripts]\nbootcamp=bootcamp_build.__main__:main\n"
        )
        wheel.writestr("shortcut-1.dist-info/RECORD", "")
    return path


class Service:
    """`origin` is the repository that it hosts, `artifacts` those of the last run, and `pages` the published site."""

    def __init__(self, folder, book):
        if os.geteuid():
            missing("this needs root, for its namespaces")
        program("ip")
        self.folder, self.book = folder, book
        self.origin, self.artifacts, self.pages = folder / "origin.git", folder / "artifacts", folder / "pages"
        git(folder, "init", "--bare", self.origin)
        git(book.root, "init")
        self.path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def push(self, branch="main"):
        git(self.book.root, "commit")
        git(self.book.root, "push", self.origin, f"HEAD:refs/heads/{branch}")

    def clone(self, branch="main"):
        clone = Path(tempfile.mkdtemp(dir=self.folder)) / "book"
        git(self.folder, "clone", "--branch", branch, self.origin, clone)
        return clone

    def _execute(self, command, clone):
        scratch = {name: tempfile.mkdtemp(dir=self.folder) for name in ("HOME", "TMPDIR")}
        kept = {name: os.environ[name] for name in ("SLURM_CONF", "DOCKER_HOST")}
        env = {**kept, **scratch, "PATH": self.path, "PIP_NO_INDEX": "1", "ACT_DISABLE_VERSION_CHECK": "1"}
        namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(
            [*namespaces, "sh", "-ec", APART, "-", *command], cwd=clone, env=env, text=True, **streams
        )
        return Done(done.returncode, without_colour(done.stdout))


class GitHub(Service):
    flags = ()

    def run(self, is_proposal=False, attempt=1, has_guard=True):
        if attempt == 1:
            shutil.rmtree(self.artifacts, ignore_errors=True)
            self.artifacts.mkdir()
        clone = self.clone("proposal" if is_proposal else "main")
        command = [program("act"), "pull_request" if is_proposal else "schedule", "--action-offline-mode"]
        command += ["-P", "ubuntu-latest=-self-hosted", "-P", "self-hosted=-self-hosted", "--concurrent-jobs=1"]
        command += ["--container-daemon-socket=-", "--no-cache-server"]
        command += ["--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"]
        command += [f"--env=GITHUB_RUN_ATTEMPT={attempt}", "--env=RUNNER_ENVIRONMENT=self-hosted"]
        if has_guard:
            command.append(f"--env=ACTIONS_RUNNER_HOOK_JOB_STARTED={clone}/.github/runner-guard.sh")
        return self._execute([*command, *map(self._stand_in, ACTIONS)], clone)

    def proposed_site(self):
        (site,) = self.artifacts.glob("site/*")
        return site

    def _stand_in(self, action):
        folder = self.folder / "actions" / action
        folder.mkdir(parents=True, exist_ok=True)
        script = Path(__file__).with_name("stand_in_actions.py")
        step = {"shell": "bash", "run": f"{sys.executable} {script} {action.partition('@')[0]} {self.folder}"}
        steps = [step | {"env": {"INPUTS": "${{ toJSON(inputs) }}"}}]
        inputs = {name: {"default": ""} for name in INPUTS}
        definition = {"name": "stand-in", "inputs": inputs, "runs": {"using": "composite", "steps": steps}}
        (folder / "action.yml").write_text(json.dumps(definition))
        return f"--local-repository=actions/{action}={folder}"


class GitLab(Service):
    flags = ("--gitlab",)

    def run(self, is_proposal=False, attempt=1):
        self.last = self.clone("proposal" if is_proposal else "main")
        # It stands in for `image: python`, which the shell executor ignores.
        image = self.folder / "image"
        subprocess.run([sys.executable, "-m", "venv", "--clear", image], check=True)
        source = "merge_request_event" if is_proposal else "schedule"
        # It needs Node 22, and the first on PATH may be older.
        script = Path(program("gitlab-ci-local"))
        node = shutil.which("node", path=script.parent) or "node"
        command = ["env", f"PATH={image}/bin:{self.path}", node, script, "--no-color"]
        command += ["--force-shell-executor", "--shell-isolation", "--no-artifacts-to-source", "--concurrency=1"]
        command += [f"--variable=CI_PIPELINE_SOURCE={source}", "--ignore-predefined-vars=CI_PIPELINE_SOURCE"]
        done = self._execute(command, self.last)
        public = self.last / ".gitlab-ci-local/artifacts/pages/public"
        if public.exists():
            shutil.rmtree(self.pages, ignore_errors=True)
            shutil.copytree(public, self.pages)
        return done

    def proposed_site(self):
        return self.last / ".gitlab-ci-local/artifacts/check/_build/site"
