"""Unix users who exist only in a mount namespace of our own."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import REPOSITORY, missing, program

USERS = {"ada": 61001, "bob": 61002}
TEACHER, TEACHER_ID = "teacher", 61000
_FILES = {
    "passwd": "{name}:x:{id}:{id}::{home}:/bin/bash\n",
    "group": "{name}:x:{id}:\n",
    "shadow": "{name}:{password}:20000::::::\n",
    "subuid": "{name}:{first}:65536\n",
    "subgid": "{name}:{first}:65536\n",
}
# As udev has it on a real machine. Apptainer mounts its images through FUSE.
_OPEN_FUSE = """\
if [ -e /dev/fuse ]; then
    mount --mkdir -t tmpfs none dev
    mknod -m 666 dev/fuse c 10 229
    mount --bind dev/fuse /dev/fuse
fi"""


class OrdinaryUsers:
    """`enter` goes in front of a command that root runs among them."""

    def __enter__(self):
        for name in ("unshare", "nsenter", "setpriv", "openssl"):
            program(name)
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
            missing("making users for a test needs root and namespaces")
        # Not under pytest's folder: a socket's path must be short, and every user must reach it.
        self.home = Path(tempfile.mkdtemp(prefix="site-", dir="/tmp"))
        self.home.chmod(0o755)
        self.password = os.urandom(8).hex()
        steps = [*self._add_users(), *self._open_programs(), _OPEN_FUSE]
        script = "\n".join([*steps, "mount --make-rshared /", "echo", "exec cat"])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "--mount", "sh", "-ec", script], cwd=self.home, **pipes)
        assert self._holder.stdout.readline()
        self.enter = ["sh", "-c", f'exec nsenter --mount=/proc/{self._holder.pid}/ns/mnt --wdns="$PWD" "$@"', "sh"]
        return self

    def __exit__(self, *_):
        self._holder.communicate()
        shutil.rmtree(self.home, ignore_errors=True)

    def become(self, name):
        ids = ["setpriv", f"--reuid={name}", f"--regid={name}", "--clear-groups"]
        return [*ids, "env", f"HOME={self.home / name}", f"USER={name}", f"LOGNAME={name}"]

    def _add_users(self):
        hashed = subprocess.check_output(["openssl", "passwd", "-6", "-stdin"], input=self.password, text=True).strip()
        everyone = USERS | {TEACHER: TEACHER_ID}
        for file, form in _FILES.items():
            ours = "".join(
                form.format(name=name, id=id, home=self.home / name, password=hashed, first=(id % 100 + 10) * 10**5)
                for name, id in everyone.items()
            )
            (self.home / file).write_text(
                (Path("/etc", file).read_text() if file in ("passwd", "group") else "") + ours
            )
            (self.home / file).chmod(0o600 if file == "shadow" else 0o644)
            yield f"[ ! -e /etc/{file} ] || mount --bind {file} /etc/{file}"
        for name, id in everyone.items():
            # Open to all, as on many clusters.
            (self.home / name).mkdir(mode=0o755)
            os.chown(self.home / name, id, id)

    def _open_programs(self):
        """Python and the tools may be in root's home. Cover such a folder with an open one that has just those."""
        needed = [REPOSITORY, Path(sys.prefix), Path(sys.base_prefix), *map(Path, os.get_exec_path())]
        needed = [path for path in needed if path.is_absolute() and path.is_dir()]
        yield "mkdir behind"
        for folder in sorted({parent for path in needed for parent in path.parents if _is_closed(parent)}):
            yield shlex.join(["mount", "--rbind", str(folder), "behind"])
            yield shlex.join(["mount", "-t", "tmpfs", "-o", "mode=755", "none", str(folder)])
            for name in {path.relative_to(folder).parts[0] for path in needed if folder in path.parents}:
                yield shlex.join(["mount", "--mkdir", "--rbind", f"behind/{name}", str(folder / name)])
            yield "umount --lazy behind"


def _is_closed(folder):
    return not folder.stat().st_mode & 0o001


def give_to_teacher(folder):
    """Hands over a test's own folder, and lets anyone pass through pytest's folders above it."""
    for parent in (each for each in folder.parents if _is_closed(each) and each.is_relative_to(tempfile.gettempdir())):
        parent.chmod(parent.stat().st_mode | 0o011)
    subprocess.run(["chown", "-Rhf", "--from=0", f"{TEACHER_ID}:{TEACHER_ID}", folder])
