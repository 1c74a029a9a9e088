"""A real Slurm cluster in namespaces of its own, with only a loopback network. Its GPUs are stand-in device files."""

import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from support import missing, program, wait_for

GPUS = 8
# They exist only inside the cluster's mount namespace.
USERS = {"ada": 61001, "bob": 61002}
NODES = {"gpu001": "127.0.0.11", "gpu002": "127.0.0.12", "cpu001": "127.0.0.13"}
SETTINGS = """\
ClusterName=testbed
SlurmctldHost=head(127.0.0.10)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=2
MessageTimeout=5
GresTypes=gpu,shard
NodeName=gpu001 NodeAddr=127.0.0.11 Port=17001 CPUs=32 Features=ib,new Gres=gpu:h100:8,shard:32
NodeName=gpu002 NodeAddr=127.0.0.12 Port=17002 CPUs=32 Features=ib Gres=gpu:h100:8,shard:32
NodeName=cpu001 NodeAddr=127.0.0.13 Port=17003 CPUs=16
PartitionName=gpu Nodes=gpu[001-002] Default=YES MaxTime=60
PartitionName=urgent Nodes=gpu[001-002] PriorityTier=2
PartitionName=cpu Nodes=cpu001
"""
ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=head
AccountingStoragePass={home}/munge.socket
"""
DATABASE = """\
AuthInfo=socket={home}/munge.socket
DbdHost=head
SlurmUser=root
PidFile={home}/database.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
# The first process of the namespace. When it ends, so does every daemon and job.
INIT = """\
listens() { until ss -ltn | grep -q ":$1 "; do sleep 0.1; done; }
ip link set lo up
ip address add 127.0.0.10/8 dev lo  # getaddrinfo gives up if 127.0.0.1 is the only address
hostname head
for name in hosts passwd group shadow; do mount --bind $name /etc/$name; done
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \\
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" &
until [ -S munge.socket ]; do sleep 0.05; done
if [ -e slurmdbd.conf ]; then
    mkdir database
    mariadbd --no-defaults --user=root --datadir="$PWD/database" --socket="$PWD/database.socket" \\
        --bind-address=127.0.0.1 --skip-grant-tables &
    listens 3306
    slurmdbd -D &
    listens 6819
fi
while :; do
    slurmctld -D -i
    while [ -e away ]; do sleep 0.1; done
done &
listens 6817
for node; do unshare --uts sh -c "hostname $node; exec slurmd -D -N $node" & done
touch ready
wait
"""


class Cluster:
    def __init__(self, accounting=False):
        self.accounting = accounting

    def __enter__(self):
        names = ["slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "setpriv", "ip", "ss", "openssl"]
        for name in names + ["slurmdbd", "mariadbd"] * self.accounting:
            program(name)
        namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        if os.geteuid() or subprocess.run([*namespaces, "true"], capture_output=True).returncode:
            missing("a private Slurm cluster needs root and namespaces")
        # Not under pytest's folder: a socket's path must be short, and every user must reach munge's.
        self.home = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
        self.home.chmod(0o755)
        self.env = {"SLURM_CONF": str(self.home / "slurm.conf")}
        self._write_settings()
        self._write_users()
        with (self.home / "log").open("w") as log:
            command = [*namespaces, "bash", "-c", INIT, "init", *NODES]
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen(command, cwd=self.home, env=os.environ | self.env, **pipes)
        self.enter = ["nsenter", f"--net=/proc/{self._process.pid}/ns/net"]
        try:
            wait_for((self.home / "ready").exists)
            (init,) = psutil.Process(self._process.pid).children()
            self.on_head = ["nsenter", f"--target={init.pid}", "--net", "--mount", "--uts", "--pid"]
            self.reset()
        except BaseException as error:
            error.add_note((self.home / "log").read_text()[-3000:])
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for init in psutil.Process(self._process.pid).children():
            init.kill()
        self._process.wait()
        shutil.rmtree(self.home, ignore_errors=True)

    def __call__(self, *command, cwd=None, env=None, check=True):
        env = {**os.environ, **self.env, **(env or {})}
        done = subprocess.run([*self.enter, *command], cwd=cwd or self.home, env=env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def as_user(self, name, *command, path=os.defpath):
        become = [
            "setpriv",
            f"--reuid={name}",
            f"--regid={name}",
            "--clear-groups",
            "env",
            "-i",
            "-C",
            self.home / name,
        ]
        variables = [f"{key}={value}" for key, value in (self.env | {"HOME": self.home / name, "PATH": path}).items()]
        return subprocess.run([*self.on_head, *become, *variables, *command], capture_output=True, text=True)

    def jobs(self, states="PENDING,RUNNING", field="%i"):
        return self("squeue", "--noheader", f"--states={states}", f"--format={field}").splitlines()

    def submit(self, *options, run="sleep 600"):
        return self("sbatch", "--parsable", "--output=/dev/null", *options, f"--wrap={run}").strip()

    def outer_pid(self, pid):
        """The id, out here, of a job's process; an impossible one if it has ended."""
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                if status.partition("NSpid:")[2].partition("\n")[0].split()[-1] == str(pid):
                    return process.pid
        return 2**30

    def reset(self):
        (self.home / "away").unlink(missing_ok=True)
        wait_for(lambda: "is UP" in self("scontrol", "ping", check=False))
        if ids := self.jobs("PENDING,RUNNING,SUSPENDED"):
            self("scancel", *ids, check=False)
        self("scontrol", "update", f"NodeName={','.join(NODES)}", "State=RESUME", check=False)
        wait_for(lambda: set(self("sinfo", "--noheader", "--Node", "--format=%T").split()) == {"idle"})

    def _write_users(self):
        self.password = os.urandom(8).hex()
        hashed = subprocess.check_output(["openssl", "passwd", "-6", "-stdin"], input=self.password, text=True).strip()
        forms = {"passwd": "{0}:x:{1}:{1}::{2}:/bin/bash\n", "group": "{0}:x:{1}:\n", "shadow": "{0}:{3}:20000::::::\n"}
        for file, form in forms.items():
            ours = [form.format(name, uid, self.home / name, hashed) for name, uid in USERS.items()]
            (self.home / file).write_text(("" if file == "shadow" else Path("/etc", file).read_text()) + "".join(ours))
            (self.home / file).chmod(0o600 if file == "shadow" else 0o644)
        for name, uid in USERS.items():
            # Open to all, as on many clusters.
            (self.home / name).mkdir(mode=0o755)
            os.chown(self.home / name, uid, uid)

    def _write_settings(self):
        devices = f"Name=gpu Type=h100 File={self.home}/nvidia[0-{GPUS - 1}]"
        files = {
            "slurm.conf": (SETTINGS + ACCOUNTING * self.accounting).format(home=self.home),
            "gres.conf": f"NodeName=gpu[001-002] {devices}\nNodeName=gpu[001-002] Name=shard Count=32\n",
            "hosts": "127.0.0.1 localhost\n127.0.0.10 head\n" + "".join(f"{ip} {name}\n" for name, ip in NODES.items()),
            "munge.key": os.urandom(64).hex(),
        } | ({"slurmdbd.conf": DATABASE.format(home=self.home)} if self.accounting else {})
        for name, text in files.items():
            (self.home / name).write_text(text)
            (self.home / name).chmod(0o600 if name in ("munge.key", "slurmdbd.conf") else 0o644)
        for name in ("state", *NODES):
            (self.home / name).mkdir()
        for index in range(GPUS):
            os.mknod(self.home / f"nvidia{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
