"""A Kubernetes node that runs real pods, with Traefik as its ingress. Only its GPUs are made up.

It runs as an unprivileged range of users, in namespaces with no link out. It makes no cgroup, so it enforces no limit,
and its network plugin ignores NetworkPolicies.
"""

import io
import json
import os
import secrets
import shutil
import subprocess
import tarfile
import tempfile
from hashlib import sha256
from pathlib import Path

import psutil
from support import missing, program, wait_for

GPUS = 2
HOST = "localhost"
_FIRST_ID = 1_000_000
_ADDRESS = "10.88.0.1"
_PLUGINS = "/usr/lib/cni"
_PROGRAMS = (
    "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "traefik",
    "containerd", "ctr", "runc", "busybox", "openssl", "ip", "iptables", "nsenter", "unshare",
)  # fmt: skip
# The kubelet must read cgroups, and can write none.
_FIRST_PROCESS = f"""\
hostname node
mount -t sysfs -o ro none /sys
mount -t tmpfs none /sys/fs/cgroup
for name in $(cut -d: -f2 /proc/self/cgroup | grep -v =); do
    mount --mkdir -t cgroup -o "$name" none "/sys/fs/cgroup/$name"
    mount -o remount,bind,ro "/sys/fs/cgroup/$name"
done
for folder in /run /var/lib /var/log; do mount -t tmpfs none $folder; done
mount --make-rshared /
ip link set lo up
ip link add cni0 type bridge
ip address add {_ADDRESS}/24 dev cni0
ip link set cni0 up
echo
sleep infinity & wait
"""
_CONTAINERD = """\
version = 2
root = "{home}/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "{home}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{plugins}", conf_dir = "{home}/cni"}}
"""
_BRIDGE = {"type": "bridge", "bridge": "cni0", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}
_KUBELET = {
    "kind": "KubeletConfiguration",
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "featureGates": {"KubeletInUserNamespace": True},
    "address": _ADDRESS,
    "resolvConf": "",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "failCgroupV1": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


class Node:
    """`network` goes in front of a command that is to reach the ingress, whose certificate is `certificate`."""

    def __enter__(self):
        folders = dict.fromkeys(os.path.dirname(program(name)) for name in _PROGRAMS)
        if os.geteuid() or not os.path.isdir(_PLUGINS) or not os.path.isdir("/sys/fs/cgroup/memory"):
            missing("a node needs root, the CNI plugins and cgroups of version 1")
        self.home = Path(tempfile.mkdtemp(prefix="node-", dir="/tmp"))
        self.home.chmod(0o755)
        self.certificate = self.home / "tls.crt"
        self._env = {"PATH": ":".join([*folders, os.defpath]), "HOME": str(self.home)}
        self._env["KUBECONFIG"] = str(self.home / "kubeconfig")
        self._daemons = []
        self._write_settings()
        self._make_namespaces()
        try:
            self._start_daemons()
            self._furnish()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        # Every other process and mount goes with the first.
        self._first.kill()
        for process in (*self._daemons, self._holder):
            process.wait()
        shutil.rmtree(self.home)

    def __call__(self, *command, check=True, **options):
        done = subprocess.run([*self._enter, *command], env=self._env, capture_output=True, **options)
        assert not (check and done.returncode), done.stderr.decode()
        return done

    def kubectl(self, *words, text=None):
        return self("kubectl", *words, input=text and text.encode()).stdout.decode().strip()

    def apply(self, text):
        return self.kubectl("apply", "--server-side", "--warnings-as-errors", "--filename=-", text=text)

    def load(self, **source):
        self("ctr", "--namespace=k8s.io", "images", "import", "-", **source)

    def _write_settings(self):
        self._token = secrets.token_hex()
        cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": f"{self.home}/certs/apiserver.crt"}
        kubeconfig = {
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "own", "user": {"token": self._token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
            "current-context": "own",
        }
        files = {
            "containerd.toml": _CONTAINERD.format(home=self.home, plugins=_PLUGINS),
            "cni/pods.conflist": json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE]}),
            "kubelet.json": json.dumps(_KUBELET | {"volumePluginDir": f"{self.home}/plugins"}),
            "kubeconfig": json.dumps(kubeconfig),
            "tokens": f"{self._token},admin,1,system:masters\n",
        }
        for folder in ("cni", "volume-1", "volume-2"):
            (self.home / folder).mkdir()
        for name, text in files.items():
            (self.home / name).write_text(text)
        signing = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "tls.key", "-out", "tls.crt"]
        signing += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
        for words in (["genrsa", "-out", "accounts.key", "2048"], signing):
            subprocess.run(["openssl", *words], cwd=self.home, check=True, capture_output=True)
        for path in (self.home, *self.home.rglob("*")):
            os.chown(path, _FIRST_ID, _FIRST_ID)

    def _make_namespaces(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["unshare", "--user", "sh", "-c", "echo; exec cat"], **pipes) as users:
            users.stdout.readline()
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{users.pid}/{name}").write_text(f"0 {_FIRST_ID} 2000000000")
            others = ["--net", "--mount", "--pid", "--cgroup", "--uts", "--ipc", "--fork", "--mount-proc"]
            command = ["nsenter", "--user", f"--target={users.pid}", "unshare", *others, "--kill-child"]
            self._holder = subprocess.Popen(
                [*command, "sh", "-ec", _FIRST_PROCESS], cwd=self.home, env=self._env, stdout=subprocess.PIPE
            )
            assert self._holder.stdout.readline()
        (self._first,) = psutil.Process(self._holder.pid).children()
        self._enter = ["nsenter", "--all", f"--target={self._first.pid}", f"--wdns={self.home}"]
        self.network = ["nsenter", "--net", f"--target={self._first.pid}"]

    def _start(self, *command):
        with (self.home / f"{command[0]}.log").open("w") as log:
            self._daemons.append(subprocess.Popen([*self._enter, *command], env=self._env, stdout=log, stderr=log))

    def _wait_for(self, *command):
        wait_for(lambda: not self(*command, check=False).returncode)

    def _start_daemons(self):
        self._start("containerd", "--config=containerd.toml")
        self._start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self._start(
            "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1",
            f"--advertise-address={_ADDRESS}", "--endpoint-reconciler-type=none", "--cert-dir=certs",
            "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://localhost", "--token-auth-file=tokens", "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24", "--kubelet-preferred-address-types=InternalIP",
        )  # fmt: skip
        self._wait_for("ctr", "version")
        self.load(input=_pause_image())
        self._wait_for("kubectl", "get", "--raw=/readyz")
        alone = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        self._start("kube-controller-manager", *alone, "--service-account-private-key-file=accounts.key")
        self._start("kube-scheduler", *alone)
        self._start(
            "kubelet", "--kubeconfig=kubeconfig", "--config=kubelet.json", f"--root-dir={self.home}/kubelet",
            f"--node-ip={_ADDRESS}",
        )  # fmt: skip
        self._start(
            "traefik", "--entrypoints.https.address=127.0.0.1:443", "--entrypoints.https.http.tls=true",
            "--providers.kubernetesingress.ingressclass=ours", "--providers.providersthrottleduration=200ms",
            "--global.checknewversion=false",
        )  # fmt: skip
        self._wait_for("kubectl", "get", "node/node", "serviceaccount/default")

    def _furnish(self):
        gpus = [{"op": "add", "path": "/status/capacity/nvidia.com~1gpu", "value": str(GPUS)}]
        self.kubectl("patch", "node/node", "--subresource=status", "--type=json", f"--patch={json.dumps(gpus)}")
        self.kubectl("label", "namespace/default", "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl("create", "secret", "tls", "ours", "--cert=tls.crt", "--key=tls.key")
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        for folder in self.home.glob("volume-*"):
            # Not a hostPath, which ignores fsGroup.
            volume = {"local": {"path": str(folder)}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
            volume |= {"storageClassName": "ours", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
            self.apply(_manifest("v1", "PersistentVolume", folder.name, volume))
        ingress = {"controller": "traefik.io/ingress-controller"}
        self.apply(_manifest("networking.k8s.io/v1", "IngressClass", "ours", ingress))
        self.kubectl("wait", "node/node", "--for=condition=Ready", "--timeout=90s")


def _manifest(version, kind, name, spec):
    return json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})


def _tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            member.mode = 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _pause_image():
    layer = _tar_of({"sleep": Path(program("busybox")).read_bytes()})
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {"Cmd": ["/sleep", "999999"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]
    texts = {"config.json": config, "manifest.json": manifest}
    return _tar_of({name: json.dumps(value).encode() for name, value in texts.items()} | {"layer.tar": layer})
