"""A Debian container with systemd, sshd and sudo, for playbooks to change. Its root is an unprivileged user here.

It shares this machine's network, to fetch packages, and listens on no port: ssh starts its sshd through a pipe.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
from support import missing, program, wait_for

FIRST_ID = 1_000_000
USER, USER_ID = "teacher", FIRST_ID + 1000
_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "container": "tests", "DEBIAN_FRONTEND": "noninteractive"}
# Through a bind mount, `export` stands in for a file server's folder.
_START = """\
tar -x --exclude='./dev/*' -C root <&3
cp /etc/resolv.conf /etc/hosts root/etc
cp "$certificates" root/etc/site.crt
printf '[global]\\ncert = /etc/site.crt\\n' >root/etc/pip.conf
mount --bind root root
mount --mkdir --bind export root/mnt/export
mount -t proc none root/proc
mount --rbind /sys root/sys
mount -t cgroup2 none root/sys/fs/cgroup
mount -t tmpfs -o mode=755 none root/dev
for name in null zero full random urandom tty; do
    touch root/dev/$name
    mount --bind /dev/$name root/dev/$name
done
mount --mkdir -t devpts -o ptmxmode=666 none root/dev/pts
ln -s pts/ptmx root/dev/ptmx
cd root
pivot_root . media
umount --lazy /media
apt-get update -qq
apt-get install -y -qq --no-install-recommends systemd dbus openssh-server sudo python3-apt "$@" >/dev/null
systemctl mask --quiet ssh.service ssh.socket getty.target console-getty.service
useradd --create-home --uid 1000 --shell /bin/bash --password '*' teacher
echo 'teacher ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/teacher
install -D -m 644 /mnt/export/key.pub /home/teacher/.ssh/authorized_keys
echo
exec /lib/systemd/systemd </dev/null >/dev/null 2>&1
"""


class Debian:
    """`inventory` reaches it as an ordinary user who may use sudo. `export` is its /mnt/export."""

    def __init__(self, *packages):
        self._packages = packages

    def __enter__(self):
        for name in ("unshare", "nsenter", "ssh", "ssh-keygen", "pivot_root"):
            program(name)
        base = os.environ.get("BOOTCAMP_TEST_BASE")
        hierarchy = next((each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2"), "")
        if not base or os.geteuid() or not hierarchy:
            missing("this needs root, cgroup2, and a tar of Debian in BOOTCAMP_TEST_BASE; .ci/run makes one")
        self.home = Path(tempfile.mkdtemp(prefix="debian-", dir="/tmp"))
        self.home.chmod(0o755)
        self.export = self.home / "export"
        self._cgroup = Path(hierarchy, self.home.name)
        for folder in (self.home / "root", self.export, self._cgroup):
            folder.mkdir()
        for path in (self.home / "root", self._cgroup, *self._cgroup.iterdir()):
            os.chown(path, FIRST_ID, FIRST_ID)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.export / "key"], check=True)
        try:
            self._start(base)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._holder.kill()
        self._holder.wait()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)
        shutil.rmtree(self.home)

    def as_root(self, script, **options):
        command = [*self._enter, "sh", "-ec", script]
        return subprocess.run(command, env=_ENV, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    def write(self, files):
        for path, text in files.items():
            self.as_root(f"mkdir -p $(dirname {path}); cat >{path}; chmod 755 {path}", input=text)

    def login(self, script):
        """Runs it as the user, through sshd and so through PAM."""
        command = ["ssh", "-F", self.home / "ssh", "node", shlex.join(["bash", "-lc", script])]
        return subprocess.check_output(command, text=True)

    def _start(self, base):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["unshare", "--user", "sh", "-c", "echo; exec cat"], **pipes) as users:
            users.stdout.readline()
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{users.pid}/{name}").write_text(f"0 {FIRST_ID} 65536")
            join = ["sh", "-ec", f'echo $$ >{self._cgroup}/cgroup.procs; exec "$@" 3<{shlex.quote(base)}', "-"]
            others = ["--mount", "--pid", "--cgroup", "--uts", "--ipc", "--fork", "--kill-child"]
            command = [*join, "nsenter", "--user", f"--target={users.pid}", "unshare", *others]
            env = _ENV | {"certificates": os.environ.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt")}
            self._holder = subprocess.Popen(
                [*command, "sh", "-ec", _START, "-", *self._packages], cwd=self.home, env=env, stdout=subprocess.PIPE
            )
            assert self._holder.stdout.readline()
        (first,) = psutil.Process(self._holder.pid).children()
        self._enter = ["nsenter", "--user", "--mount", "--pid", "--uts", "--ipc", "--cgroup", f"--target={first.pid}"]
        wait_for(lambda: self.as_root("systemctl is-system-running 2>&1 || true").strip() in ("running", "degraded"))
        self.as_root("mkdir -p /run/sshd")
        sshd = shlex.join([*self._enter, "/usr/sbin/sshd", "-i"])
        settings = [f"ProxyCommand {sshd}", f"User {USER}", f"IdentityFile {self.export}/key", "LogLevel error"]
        settings += ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]
        (self.home / "ssh").write_text("\n".join(settings))
        self.inventory = self.home / "inventory"
        self.inventory.write_text(f"node ansible_ssh_common_args='-F {self.home}/ssh' ansible_pipelining=true\n")
