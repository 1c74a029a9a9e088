"""The playbook that sets machines up, on a real Debian. Stand-ins take the place of NVIDIA's programs and packages."""

import json
import os
import re
import subprocess

import pytest
from debian_testbed import USER_ID, Debian
from smi_forms import query
from support import BookFolder, program

pytestmark = pytest.mark.slow
VALUE = 'it\'s "$HOME" [exit] {{ x }} } \\'
ENVIRONMENT = {"pip": ["tomli==2.2.1"], "apt": ["tree"], "env": {"V": VALUE}}
SETTINGS = {"title": "Cöurse [1]", "environments": {"main": ENVIRONMENT}}
DRIVER = "580.65.06"
SMI = f"""#!/bin/sh
mode=$(cat /run/mode 2>/dev/null || echo Disabled)
case $1 in
-pm) echo Enabled >/run/mode ;;
-q) sed "/Persistence Mode/s/: .*/: $mode/" /opt/query.txt ;;
*persistence_mode) echo "{DRIVER}, $mode" ;;
--query-gpu=*) echo "0, GPU-0, NVIDIA H100 80GB HBM3, 81559, 9.0, {DRIVER}" ;;
esac
"""
SERVICE = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
ITEMS = ("persistence", "fabric", "podman", "sandbox", "folder", "modules")


def add_nvidias_parts(debian):
    def package(name, version, files):
        control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: x\nDescription: x\n"
        debian.write(
            {f"/srv/{name}-{version}/{path}": text for path, text in {"DEBIAN/control": control, **files}.items()}
        )
        debian.as_root(f"dpkg-deb --build /srv/{name}-{version} /srv/debs/")

    debian.write(
        {"/usr/bin/nvidia-smi": SMI, "/opt/query.txt": query(1), "/dev/nvidia-nvswitch0": "", "/srv/debs/x": ""}
    )
    for version in (DRIVER, "580.95.05"):
        manager = {"usr/bin/nv-fabricmanager": f"#!/bin/sh\necho Fabric Manager version is : {version}"}
        package(
            "nvidia-fabricmanager",
            f"{version}-1",
            manager | {"lib/systemd/system/nvidia-fabricmanager.service": SERVICE},
        )
    package("nvidia-container-toolkit", "1", {"usr/bin/nvidia-ctk": "#!/bin/sh\necho kind: nvidia.com/gpu"})
    debian.write({"/etc/apt/sources.list.d/nvidia.list": "deb [trusted=yes] file:/srv/debs ./"})
    debian.as_root("cd /srv/debs; apt-ftparchive packages . >Packages; apt-get update -qq")
    debian.as_root("apt-get install -qq nvidia-fabricmanager")


def ansible(book, name, *words):
    env = book.env | {"ANSIBLE_HOME": str(book.root.parent / "ansible"), "LC_ALL": "C.UTF-8"}
    folder = book.build / "doctor/ansible"
    done = subprocess.run([program(name), *words], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def test_it_passes_ansible_lint(book):
    book.lessons(a="# A").write({"book.yml": json.dumps(SETTINGS)})("doctor", "--ansible")
    status, said = ansible(book, "ansible-lint", "--offline", "--strict", "--profile=production", "prepare.yml")
    assert status == 0, said


@pytest.mark.thorough
def test_it_fixes_what_the_doctor_finds_and_then_changes_nothing():
    program("ansible-playbook")
    with Debian("podman", "apt-utils") as debian:
        add_nvidias_parts(debian)
        book = BookFolder(debian.export / "book", {"book.yml": json.dumps(SETTINGS)}).lessons(a="# A")
        os.chown(book.root, USER_ID, USER_ID)
        book("doctor", "--ansible")
        # No process here may raise its hard limit on locked memory.
        variables = {"bootcamp_folder": str(debian.export), "bootcamp_memlock": 4096}
        variables |= {"bootcamp_share": "/mnt/export", "bootcamp_share_type": "none", "bootcamp_share_options": "bind"}

        def prepare(*flags):
            words = ["-i", debian.inventory, "--extra-vars", json.dumps(variables), *flags]
            status, said = ansible(book, "ansible-playbook", *words, "prepare.yml")
            assert status == 0, said
            return int(re.search(r"changed=(\d+)", said)[1])

        def findings():
            ansible(book, "ansible-playbook", "-i", debian.inventory, "doctor.yml")
            said = book("doctor", "--hosts", book.build / "doctor/ansible/hosts", "--format", "json", status=None).text
            return {each["check"]: each["status"] for each in json.loads(said) if each["check"] in ITEMS}

        def files():
            return debian.as_root("find /etc /opt /srv /usr /run/mode -printf '%p %C@\\n' 2>&1 || true")

        assert findings() == dict.fromkeys(ITEMS, "warning") | {"fabric": "error", "modules": "skipped"}
        before = files()
        assert (prepare("--check") > 5, files() == before) == (True, True)
        assert prepare() > 5
        assert findings() == dict.fromkeys(ITEMS, "ok")
        before = files()
        assert (prepare(), prepare("--check"), files() == before) == (0, 0, True)

        code = 'import os, tomli, jupyterlab; print(tomli.__version__); print(os.environ["V"])'
        seen = debian.login(f"ulimit -l; which tree; module load course-1/main && python -c '{code}'")
        assert seen.splitlines() == ["4096", "/usr/bin/tree", "2.2.1", VALUE]
        assert (
            debian.as_root("systemctl is-enabled bootcamp-persistence nvidia-fabricmanager").split() == ["enabled"] * 2
        )
