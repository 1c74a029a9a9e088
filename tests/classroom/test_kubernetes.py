import base64
import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from kubernetes_testbed import api_server
from ruamel.yaml import YAML
from seating import seats_of
from support import REPOSITORY, BookFolder, cell, front, program

from bootcamp_build import examining

pytestmark = pytest.mark.slow
NAMES = ['x"\n---\nkind: Pod', "no", "山田 {{ a }}: #b"]
BOOK = "title: '2026: Cöurse'\nlinks: {Repository: 'https://example.org/x.git'}\nci: {package: .}\n"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as command:
        yield command


def documents(book, name):
    return list(YAML(typ="safe").load_all(book.build / "class/kubernetes" / name))


def test_a_real_api_server_accepts_200_seats(book, kubectl):
    roster = "name\n" + "".join('"{}"\n'.format(name.replace('"', '""')) for name in NAMES)
    book.lessons(a="# A").write({"book.yml": BOOK, "r.csv": roster})
    flags = ["--seats", "200", "--kubernetes", "--host", "localhost:1", "--image", "example.org/course:1"]
    flags += ["--no-start", "--hold", "gpu"]
    book("class", "up", book.root / "r.csv", *flags)
    folder = book.build / "class/kubernetes"
    # kubectl's strict mode takes minutes for so many. The test of Routes uses it, as does the end of this one.
    made = kubectl("apply", "--server-side", "--validate=false", "--output=name", "--filename", folder).stdout.split()
    each_seat = ("secret", "persistentvolumeclaim", "deployment", "service", "ingress")
    once = ("job", "cronjob", "networkpolicy", "priorityclass")
    kinds = Counter(name.partition("/")[0].partition(".")[0] for name in made)
    assert kinds == dict.fromkeys(each_seat, 200) | {"configmap": 2} | dict.fromkeys(once, 1)
    assert (folder / "seats.yaml").stat().st_mode & 0o77 == 0

    for seat, name in zip(seats_of(book), NAMES, strict=False):
        found = kubectl("get", "--output=json", "secret,deployment,ingress", str(seat.workspace)).stdout
        secret, deployment, ingress = json.loads(found)["items"]
        assert base64.b64decode(secret["data"]["token"]).decode() == seat.token
        assert seat.token not in json.dumps([deployment, ingress])
        assert deployment["metadata"]["annotations"]["bootcamp/attendee"] == " ".join(name.split())
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["limits"] == {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": "1"}
        (rule,) = ingress["spec"]["rules"]
        assert seat.site == f"https://{rule['host']}:1{rule['http']['paths'][0]['path']}/"

    book("class", "down")
    book("class", "down", "2")
    kubectl(
        "apply",
        "--server-side",
        "--validate=strict",
        "--filename=-",
        input=(folder / "seats.yaml").read_text().partition("name: seat-002")[0].rpartition("\n---\n")[0],
    )
    assert kubectl("get", "deployment", "seat-001-2026-course", "--output=jsonpath={.spec.replicas}").stdout == "0"


def test_routes_pass_too_and_a_privileged_pod_would_not(book, kubectl):
    said = book.lessons(a="# A")("class", "up", "--seats", "2", "--openshift", "--hold", "none").text
    assert all(advice in said for advice in ("--image", "--host", "suspended"))
    folder, trial = book.build / "class/kubernetes", ["apply", "--dry-run=server", "--validate=strict", "--filename"]
    assert kubectl(*trial, folder).stdout.count("route.route.openshift.io/") == 2
    text = (folder / "seats.yaml").read_text()
    assert ("runAsUser" in text, "nvidia.com/gpu" in text) == (False, False)
    planted = text.replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    assert "violate PodSecurity" in kubectl(*trial, "-", input=planted, check=False).stderr


def test_pods_are_valid_under_a_namespaces_default_limits(book, kubectl):
    small = {"type": "Container", "default": {"cpu": "500m", "memory": "512Mi"}, "max": {"cpu": "4", "memory": "16Gi"}}
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    rules = [{"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": [small]}}, runtime]
    rules.append({"apiVersion": "v1", "kind": "ServiceAccount"})
    for rule in rules:
        kubectl("apply", "--filename=-", input=json.dumps(rule | {"metadata": {"name": "default"}}))

    def create_pod(*flags):
        book.lessons(a="# A")("class", "up", "--seats", "1", "--kubernetes", "--hold", "gpu", *flags)
        pod = documents(book, "seats.yaml")[2]["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
        trial = ["create", "--dry-run=server", "--output=json", "--filename=-"]
        return kubectl(*trial, input=json.dumps(pod | {"metadata": {"name": "seat"}}), check=False)

    assert create_pod().stderr == ""
    spec = json.loads(create_pod("--pod-cpus", "2.5", "--pod-memory", "6Gi", "--runtime-class", "default").stdout)[
        "spec"
    ]
    wanted = {"cpu": "2500m", "memory": "6Gi", "nvidia.com/gpu": "1"}
    assert (spec["containers"][0]["resources"], spec["runtimeClassName"]) == (
        {"requests": wanted, "limits": wanted}, "default",
    )  # fmt: skip
    assert "--pod-cpus" in examining.explain([create_pod("--pod-cpus", "5").stderr.encode()])[0].fix
    kubectl("delete", "limitrange", "default")


def test_the_jobs_scripts_do_their_work(book, tmp_path):
    source = BookFolder(tmp_path / "it's a source").lessons(a=cell("!false"))
    for words in (["init"], ["add", "."], ["-c", "user.name=x", "-c", "user.email=x", "commit", "--message=x"]):
        subprocess.run([program("git"), *words], cwd=source.root, check=True, capture_output=True)
    settings = {"links": {"Repository": source.root.as_uri()}, "ci": {"package": ["--no-index", "click"]}}
    book.lessons(a="").write({"book.local.yml": json.dumps(settings)}).fake_gpus(1)
    book("class", "up", "--seats", "1", "--kubernetes", "--hold", "gpu")
    original = (REPOSITORY / "bootcamp_build/doctor/on_node/gpu_test.py").read_text()
    assert documents(book, "gpu-test.yaml")[0]["data"] == {"gpu_test.py": original}

    scripts, job = documents(book, "nightly.yaml")
    assert job["spec"]["suspend"] is False
    # This Python's packages stand in for the image's.
    env = book.env | {"PYTHONPATH": os.pathsep.join([str(REPOSITORY), *filter(None, sys.path)])}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
    (pod := tmp_path / "pod").mkdir()
    script = scripts["data"]["nightly.sh"].replace("\nnvidia-smi", "\nnvidia-smi -L")
    done = subprocess.run(["sh", "-c", script], cwd=pod, env=env, capture_output=True, text=True)
    assert (done.returncode, "`false`" in done.stderr) == (1, True), done.stderr


def test_a_book_or_an_event_with_no_gpu_asks_for_none(book):
    book.lessons(a=front("needs: {gpus: 1}") + "# A", b="# B")
    book.write({"book.yml": BOOK + "events: {plain: {title: Plain, agenda: [lab1/b]}}"})
    book("class", "up", "--seats", "1", "--kubernetes")
    asking = [name for name, data in book.tree("class/kubernetes").items() if b'"nvidia.com/gpu": 1' in data]
    assert asking == ["gpu-test.yaml", "nightly.yaml", "seats.yaml"]
    book("class", "up", "--event", "plain")
    files = book.tree("class/kubernetes")
    assert ("gpu-test.yaml" in files, [name for name, data in files.items() if b"nvidia" in data]) == (False, [])
    assert documents(book, "nightly.yaml")[0]["data"]["nightly.sh"].endswith("--event plain\n")


def test_only_a_new_image_makes_a_new_job_and_nothing_renames_a_volume(book):
    book.lessons(a="# A")("class", "up", "--seats", "1", "--kubernetes", "--hold", "gpu")
    before = book.tree("class/kubernetes")
    book.write({"book.yml": "title: Another title\nenvironments: {default: {}}"}).lessons(a="# B")
    book("class", "up", "--image", "test-course:default")
    assert book.tree("class/kubernetes") == before
    scripts, job = documents(book, "gpu-test.yaml")
    book("class", "up", "--image", "test-course:2")
    new_scripts, new_job = documents(book, "gpu-test.yaml")
    assert (new_scripts == scripts, new_job["metadata"] == job["metadata"]) == (True, False)
    assert 0 < job["spec"]["ttlSecondsAfterFinished"] <= job["spec"]["activeDeadlineSeconds"]


def test_the_network_policy_admits_the_ingress_and_no_pod_of_a_class(book, kubectl):
    """No network plugin that enforces a policy can be had, so the API server evaluates its selectors."""
    flags = ["--ingress-from", "10.1.0.0/16", "--test-priority", "low", "--hold", "gpu"]
    book.lessons(a="# A")("class", "up", "--seats", "1", "--kubernetes", *flags)
    assert "0-priority.yaml" not in book.tree("class/kubernetes")
    seat, test = documents(book, "seats.yaml")[2], documents(book, "gpu-test.yaml")[1]
    labels = {"seat": seat["spec"]["template"]["metadata"], "test": test["spec"]["template"]["metadata"], "ingress": {}}
    for name, metadata in labels.items():
        stand_in = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata | {"name": f"pod-{name}"}}
        kubectl("apply", "--filename=-", input=json.dumps(stand_in))

    def selected(selector):
        terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
        terms += [
            {"DoesNotExist": "!"}[each["operator"]] + each["key"] for each in selector.get("matchExpressions", ())
        ]
        names = kubectl("get", "configmaps", "--output=name", f"--selector={','.join(terms)}").stdout.split()
        return [name.removeprefix("configmap/pod-") for name in names if "/pod-" in name]

    (policy,) = documents(book, "network.yaml")
    (rule,) = policy["spec"]["ingress"]
    pods, addresses = rule["from"]
    assert (selected(policy["spec"]["podSelector"]), selected(pods["podSelector"])) == (["seat", "test"], ["ingress"])
    assert (rule["ports"], addresses) == ([{"port": 8888, "protocol": "TCP"}], {"ipBlock": {"cidr": "10.1.0.0/16"}})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--openshift --ingress-class x", "leave out --ingress-class"),
        ("--kubernetes --certificate x", "give --host too"),
        ("--kubernetes --ingress-from 10.0.0.1/8", "give a range"),
        ("--kubernetes --storage-class Fast", "a name that Kubernetes allows"),
    ],
)
def test_flags_that_cannot_work_are_refused(book, flags, cause):
    assert cause in book.lessons(a="# A")("class", "up", "--seats", "1", *flags.split(), status=2).text


def test_the_nightly_job_leaves_out_the_labs_of_another_image_and_the_organiser_is_told(book):
    labs = {"labs/lab1/lab.yml": "environment: one", "labs/lab2/lab.yml": "environment: two", "labs/lab2/b.md": "# B"}
    book.lessons(a="# A").write({"book.yml": "title: Two\nenvironments: {one: {}, two: {}}", **labs})
    assert "image is not the one for lab2" in book("class", "up", "--seats", "1", "--kubernetes").text
    assert " run lab1 --force " in documents(book, "nightly.yaml")[0]["data"]["nightly.sh"]
