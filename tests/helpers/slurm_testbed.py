"""A real Slurm cluster in namespaces of its own, with only a loopback network. Its GPUs are stand-in device files."""

import os
import re
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
from ordinary_users import TEACHER, OrdinaryUsers, give_to_teacher
from support import program, wait_for

GPUS = 8
NODES = {"gpu001": "127.0.0.11", "gpu002": "127.0.0.12", "cpu001": "127.0.0.13", "mix001": "127.0.0.14"}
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
SelectTypeParameters=CR_Core_Memory
JobSubmitPlugins=lua
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=2
# Tests count all jobs, so Slurm must not forget any. Release 22.05 reads 0 as two seconds.
MinJobAge=36000
MessageTimeout=5
GresTypes=gpu,shard
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=192000 MemSpecLimit=4000
NodeName=gpu001 NodeAddr=127.0.0.11 Port=17001 Features=ib,new Gres=gpu:h100:8,shard:32
NodeName=gpu002 NodeAddr=127.0.0.12 Port=17002 Features=ib Gres=gpu:h100:8,shard:32
NodeName=mix001 NodeAddr=127.0.0.14 Port=17004 Gres=gpu:1g.10gb:4,gpu:gtx1080:2,gpu:l40s:2
NodeName=cpu001 NodeAddr=127.0.0.13 Port=17003 CoresPerSocket=8 RealMemory=64000
PartitionName=gpu Nodes=gpu[001-002] Default=YES MaxTime=60
PartitionName=urgent Nodes=gpu[001-002] PriorityTier=2
PartitionName=cpu Nodes=cpu001
PartitionName=mixed Nodes=mix001
"""
# Each socket has four of the GPUs.
GRES = """\
NodeName=gpu[001-002] Name=gpu Type=h100 File={home}/nvidia[0-3] Cores=0-15
NodeName=gpu[001-002] Name=gpu Type=h100 File={home}/nvidia[4-7] Cores=16-31
NodeName=gpu[001-002] Name=shard Count=32
NodeName=mix001 Name=gpu Type=1g.10gb File={home}/nvidia[0-3]
NodeName=mix001 Name=gpu Type=gtx1080 File={home}/nvidia[4-5]
NodeName=mix001 Name=gpu Type=l40s File={home}/nvidia[6-7]
"""
SUBMIT_FILTER = """\
function slurm_job_submit(job)
    for field in io.lines("HOME/refused") do
        if job[field] ~= nil then
            slurm.log_user("this site does not allow " .. field)
            return slurm.ERROR
        end
    end
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.10
AccountingStoragePass={home}/munge.socket
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=limits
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
mount --bind hosts /etc/hosts
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \\
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" &
until [ -S munge.socket ]; do sleep 0.05; done
if [ -e slurmdbd.conf ]; then
    mariadb-install-db --no-defaults --user=root --datadir="$PWD/database" --skip-name-resolve --skip-test-db
    mariadbd --no-defaults --user=root --datadir="$PWD/database" --socket="$PWD/database.socket" \\
        --bind-address=127.0.0.1 --skip-grant-tables &
    listens 3306
    slurmdbd -D &
    listens 6819
    sacctmgr -i add cluster testbed
    sacctmgr -i add account course
    sacctmgr -i add user teacher account=course
fi
while :; do
    slurmctld -D -i
    while [ -e away ]; do sleep 0.1; done
done &
listens 6817
for node; do unshare --uts sh -c "hostname $node; while :; do slurmd -D -N $node; done" & done
touch ready
wait
"""


class Cluster:
    def __init__(self, accounting=False):
        self.accounting = accounting

    def __enter__(self):
        for name in [
            "slurmctld",
            "slurmd",
            "sbatch",
            "munged",
            "ip",
            "ss",
            *["slurmdbd", "mariadbd", "my_print_defaults"] * self.accounting,
        ]:
            program(name)
        self.users = OrdinaryUsers().__enter__()
        self.home, self.password = self.users.home, self.users.password
        self.env = {"SLURM_CONF": str(self.home / "slurm.conf")}
        self._write_settings()
        with (self.home / "log").open("w") as log:
            namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
            command = [*self.users.enter, *namespaces, "bash", "-c", INIT, "init", *NODES]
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
        self.users.__exit__()

    def __call__(self, *command, cwd=None, env=None, check=True):
        env = {**os.environ, **self.env, **(env or {})}
        done = subprocess.run([*self.enter, *command], cwd=cwd or self.home, env=env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def as_user(self, name, *command, path=os.defpath):
        """Runs a command in that user's home on the head node, with none of our variables."""
        clean = ["env", "-i", "-C", self.home / name, f"SLURM_CONF={self.env['SLURM_CONF']}", f"PATH={path}"]
        words = [*self.on_head, *clean, program("setpriv"), *self.users.become(name)[1:], *command]
        return subprocess.run(words, capture_output=True, text=True)

    def as_teacher(self, folder):
        """Returns what goes in front of an ordinary user's command, who gets this folder."""
        give_to_teacher(folder)
        return [*self.users.enter, *self.enter, *self.users.become(TEACHER)]

    def refuse(self, *fields):
        """Makes the site reject any job that sets one of these fields of a job's description."""
        (self.home / "refused").write_text("".join(f"{field}\n" for field in fields))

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

    def restart_node(self, node):
        def started():
            return re.search(r"SlurmdStartTime=(\S+)", self("scontrol", "show", "node", node))[1]

        before = started()
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.cmdline() == ["slurmd", "-D", "-N", node]:
                    process.terminate()
        wait_for(lambda: started() != before)

    def reset(self):
        (self.home / "away").unlink(missing_ok=True)
        self.refuse()
        wait_for(lambda: "is UP" in self("scontrol", "ping", check=False))
        if ids := self.jobs("PENDING,RUNNING,SUSPENDED"):
            self("scancel", *ids, check=False)
        self("scontrol", "update", f"NodeName={','.join(NODES)}", "State=RESUME", check=False)
        wait_for(lambda: set(self("sinfo", "--noheader", "--Node", "--format=%T").split()) == {"idle"})

    def _write_settings(self):
        files = {
            "slurm.conf": (SETTINGS + ACCOUNTING * self.accounting).format(home=self.home),
            "gres.conf": GRES.format(home=self.home),
            "job_submit.lua": SUBMIT_FILTER.replace("HOME", str(self.home)),
            "hosts": "127.0.0.1 localhost\n127.0.0.10 head\n" + "".join(f"{ip} {name}\n" for name, ip in NODES.items()),
            "munge.key": os.urandom(64).hex(),
            "refused": "",
        } | ({"slurmdbd.conf": DATABASE.format(home=self.home)} if self.accounting else {})
        # Release 24.11 wants a cgroup even where no plugin uses one.
        if " 22." not in subprocess.check_output(["unshare", "--net", "slurmd", "-V"], text=True):
            files["cgroup.conf"] = "CgroupPlugin=disabled\n"
        for name, text in files.items():
            (self.home / name).write_text(text)
            (self.home / name).chmod(0o600 if name in ("munge.key", "slurmdbd.conf") else 0o644)
        for name in ("state", *NODES):
            (self.home / name).mkdir()
            (self.home / name).chmod(0o755)
        for index in range(GPUS):
            os.mknod(self.home / f"nvidia{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
