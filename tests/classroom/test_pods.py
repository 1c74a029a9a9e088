"""A class of two in real pods, reached through a real ingress. The tests follow one day, in order."""

import csv
import json
import shutil
import subprocess

import pytest
from attending import COURSE, LESSON, SECRET
from container_testbed import debian_with_jupyterlab, engine_for_teacher
from node_testbed import HOST, Node
from ordinary_users import give_to_teacher
from seating import board_of, run_in, seats_of, states_of
from support import BookFolder, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.thorough]
IMAGE = "localhost/test-course:main"
# As OpenShift's admission gives a pod.
RANDOM_USER = "runAsUser: 1000680000\n        runAsGroup: 0\n        fsGroup: 1000680000"
# Writes an answer into the notebook, as saving it would, and runs every cell up to the first check.
SOLVE = """
import json
notebook = json.load(open("a.ipynb"))
cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
(mine,) = (cell for cell in cells if "def double" in "".join(cell["source"]))
mine["source"] = {answer!r}
json.dump(notebook, open("a.ipynb", "w"))
for cell in cells[: cells.index(mine) + 2]:
    get_ipython().run_cell("".join(cell["source"]))
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node() as started:
        home = tmp_path_factory.mktemp("image")
        debian = debian_with_jupyterlab(home / "debian")
        give_to_teacher(home)
        with engine_for_teacher("podman", home) as teacher:
            book = BookFolder(home / "book", COURSE | {"book.yml": "title: Test course\nenvironments: {main: {}}"})
            book.as_user = teacher
            book.is_teachers = True
            load = "set -o pipefail; tar --owner=0 --group=0 -c . | podman import - localhost/base:test"
            subprocess.run([*teacher, "bash", "-c", load], cwd=debian, check=True)
            book("containers", "--build", "podman", "--base", "localhost/base:test")
            with subprocess.Popen([*teacher, "podman", "save", IMAGE], cwd="/", stdout=subprocess.PIPE) as saving:
                started.load(stdin=saving.stdout)
        shutil.rmtree(home)
        yield started


@pytest.fixture(scope="module")
def course(tmp_path_factory, node):
    book = BookFolder(tmp_path_factory.mktemp("pods") / "book", COURSE | {"people.csv": "Ada\nBob\n"})
    book.as_user = node.network
    book.env |= dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), str(node.certificate))
    flags = ["--kubernetes", "--host", HOST, "--image", IMAGE, "--pod-cpus", "0.3", "--pod-memory", "1Gi"]
    flags += ["--storage-class", "ours", "--ingress-class", "ours", "--certificate", "ours", "--hold", "gpu"]
    assert "Not reached: Ada" in book("class", "up", book.root / "people.csv", *flags).text

    def outside(*command):
        return subprocess.check_output([*node.network, *command], env=book.env, text=True)

    def apply():
        texts = {path.name: path.read_text() for path in sorted((book.build / "class/kubernetes").iterdir())}
        head, _, tail = texts["seats.yaml"].rpartition("runAsUser: 1000\n        fsGroup: 1000")
        texts["seats.yaml"] = head + RANDOM_USER + tail
        node.apply("\n---\n".join(texts.values()))

    book.ada, book.bob = seats_of(book)
    book.outside = outside
    book.apply = apply
    book.inside = lambda seat, code: run_in(seat, code, outside).strip()
    apply()
    wait_for(lambda: states_of(book) == ["up", "up"], 120)
    return book


def pods_of(node, seat):
    found = node.kubectl("get", "pods", f"--selector=bootcamp/seat={seat.workspace}", "--output=json")
    return [(pod["metadata"]["uid"], pod["status"].get("containerStatuses")) for pod in json.loads(found)["items"]]


def marks_on(board, course):
    people = json.loads(course.outside("curl", "-sf", board.replace("?", "board.json?")))["people"]
    return [(each["state"], each["marks"][0][0]) for each in people]


def test_a_seat_has_a_user_a_first_process_that_reaps_and_a_forgiving_address(course):
    code = "!whoami; id -u; groups >/dev/null; (sleep 0.1 &); sleep 1; grep -l 'State:.Z' /proc/[0-9]*/status"
    assert [course.inside(seat, code).split() for seat in (course.ada, course.bob)] == [
        ["attendee", "1000"],
        ["attendee", "1000680000"],
    ]
    address = f"{course.ada.site.rstrip('/')}?token={course.ada.token}"
    fetch = ["curl", "-sL", "--cookie", "", "--output", "/dev/null", "--write-out", "%{http_code} %{url_effective}"]
    assert course.outside(*fetch, address).startswith(f"200 {course.ada.site}lab/tree/start_here.ipynb")
    assert course.outside(*fetch, f"{course.bob.site}labkit/work?token={course.ada.token}").startswith("403")


def test_the_board_a_correction_and_a_release_restart_no_pod(course, node):
    before = [pods_of(node, seat) for seat in (course.ada, course.bob)]
    with board_of(course) as board:
        course.inside(course.ada, SOLVE.format(answer="def double(value): return 2 * value"))
        course.inside(course.bob, SOLVE.format(answer="def double(value): return 5"))
        wait_for(lambda: marks_on(board, course) == [("up", "passed"), ("up", "failing")])
    said = course.lessons(a=LESSON.replace("typpo", "typo"))("class", "up").text
    assert "Delivered to 2 of the workspaces: lab1/a.ipynb" in said
    course.apply()
    assert "A typo." in course.inside(course.ada, "!cat a.ipynb")
    assert SECRET not in course.inside(course.bob, "!grep -r sum /workspace/labkit/answers /workspace/lab1")
    course("class", "release", "lab1/a")
    assert SECRET in course.inside(course.bob, "!cat ../labkit/answers/lab1/a.json")
    assert [pods_of(node, seat) for seat in (course.ada, course.bob)] == before


def test_a_lost_pod_keeps_its_work_and_its_place_and_catches_up(course, node):
    course.inside(course.bob, "!echo mine >~/notes.txt; touch key; chmod 600 key")
    # Both GPUs are held, so this waits.
    node.kubectl("create", "job", "waiting", "--from=cronjob/nightly-test-course")
    with board_of(course) as board:
        node.kubectl("scale", f"deployment/{course.bob.workspace}", "--replicas=0")
        wait_for(lambda: marks_on(board, course) == [("up", "passed"), ("down", "failing")])
        said = course.lessons(a=LESSON.replace("typpo", "word"))("class", "up").text
        assert ("Delivered to 1 of" in said, "Not reached: Bob" in said) == (True, True), said
        assert "Bob (seat 2): their work" in course("class", "collect", course.root.parent / "early", status=3).text
        node.kubectl("scale", f"deployment/{course.bob.workspace}", "--replicas=1")
        wait_for(lambda: marks_on(board, course)[1] == ("up", "failing"), 180)
    seen = course.inside(course.bob, "!cat a.ipynb ~/notes.txt ../labkit/answers/lab1/a.json; stat -c mode-%a key")
    assert [part for part in ("A word.", "return 5", "mine", SECRET, "mode-600") if part not in seen] == []

    node.kubectl("create", "job", "waiting-too", "--from=cronjob/nightly-test-course")
    ((lost, _),) = pods_of(node, course.ada)
    node.kubectl("delete", "pod", f"--selector=bootcamp/seat={course.ada.workspace}")
    node.kubectl("rollout", "status", f"deployment/{course.ada.workspace}", "--timeout=120s")
    assert pods_of(node, course.ada)[0][0] != lost
    assert node.kubectl("get", "pods", "--selector=job-name=waiting-too", "--output=jsonpath={..phase}") == "Pending"
    # Nothing of ours has reached it since, and its image has the first version.
    seen = node.kubectl("exec", f"deployment/{course.ada.workspace}", "--", "cat", "lab1/a.ipynb")
    assert ("A word." in seen, "2 * value" in seen) == (True, True)
    wait_for(lambda: states_of(course) == ["up", "up"])


def test_the_work_is_collected_and_graded_and_one_lesson_reset(course):
    got = course.root.parent / "got"
    course("class", "collect", got)
    assert "2 * value" in (got / "001-ada/lab1/a.ipynb").read_text()
    assert (got / "002-bob-home/notes.txt").read_text() == "mine\n"
    assert sorted(path.name for path in (got / "002-bob/lab1").iterdir()) == ["a.ipynb", "key"]
    with (got / "results.csv").open() as table:
        assert [(row["name"], row["passed"]) for row in csv.DictReader(table)] == [("Ada", "1"), ("Bob", "0")]
    course("class", "grade", got)
    with (got / "grades.csv").open() as table:
        grades = [(row["name"], row["passed"], row["lab1/a: Exercise: double"]) for row in csv.DictReader(table)]
    assert grades == [("Ada", "1", "passed"), ("Bob", "0", "failed")]

    assert "lab1/a.ipynb went to /workspace/backup-" in course("class", "reset", "Bob", "lab1/a").text
    assert course.inside(course.bob, "!grep -l 'return 5' a.ipynb ../backup-*/lab1/a.ipynb").startswith("../backup-")


def test_down_stops_the_seats_and_the_schedule_and_keeps_the_results(course, node):
    course("class", "down")
    course.apply()
    wait_for(lambda: not pods_of(node, course.ada) + pods_of(node, course.bob))
    assert node.kubectl("get", "cronjob", "--output=jsonpath={..spec.suspend}") == "true"
    assert "passed: 1" in course("class", "status").text
