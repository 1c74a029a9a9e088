"""However a run ends, nothing of it is left running or half written."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest
from support import BookFolder, cell, front, is_alive, missing, wait_for

pytestmark = pytest.mark.slow


def spawning(pids):
    """Starts a child in its own session and an orphaned daemon, both deaf to SIGTERM."""
    return cell(f"""
        import os, subprocess
        deaf = "trap '' TERM HUP; exec sleep 600"
        child = subprocess.Popen(["sh", "-c", deaf], start_new_session=True)
        daemon = subprocess.getoutput(f'env -i setsid sh -c "{{deaf}}" >/dev/null 2>&1 & echo $!')
        print(os.getppid(), os.getpid(), child.pid, daemon, file=open({str(pids)!r}, "w"), flush=True)
    """)


def started(book, pids):
    return [book.pid(int(pid)) for pid in wait_for(lambda: pids.exists() and pids.read_text()).split()]


def test_no_process_outlives_a_success_a_failure_or_a_timeout(either_book, tmp_path):
    book = either_book
    endings = {"passed": "pass", "failed": "1 / 0", "late": "!sleep 600", "dead": "os._exit(1)"}
    book.lessons(
        **{name: front("timeout: 5s") + spawning(tmp_path / name) + cell(code) for name, code in endings.items()}
    )
    book("run", status=1)
    assert [pid for name in endings for pid in started(book, tmp_path / name) if is_alive(pid)] == []
    assert book.results()["passed"]["status"] == "passed"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.thorough
def test_a_signal_leaves_nothing_and_the_next_run_picks_up(book, tmp_path, number, status):
    hold = cell(f"import time\nwhile not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.05)")
    book.lessons(a=cell("1"), b=spawning(tmp_path / "pids") + hold)
    process = book.start("run", "-j", "1", start_new_session=True, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    pids = started(book, tmp_path / "pids")
    pids += [each.pid for each in psutil.Process(process.pid).children(recursive=True)]
    os.killpg(process.pid, number)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == status
    wait_for(lambda: not any(map(is_alive, pids)), seconds=10)
    assert all(json.loads(data) for path, data in book.tree("").items() if path.endswith((".json", ".ipynb")))
    assert book.results()["b"]["status"] == "error"

    (tmp_path / "go").touch()
    book("run")
    assert [(each["status"], each["cached"]) for each in book.results().values()] == [
        ("passed", True),
        ("passed", False),
    ]


def test_a_killed_worker_is_the_machines_fault_and_leaves_nothing(either_book, tmp_path):
    book = either_book
    process = book.lessons(a=spawning(tmp_path / "pids") + cell("!sleep 600")).start("run")
    pids = started(book, tmp_path / "pids")
    os.kill(pids[0], signal.SIGKILL)
    assert "the worker was killed by SIGKILL" in process.communicate()[0]
    assert (process.returncode, book.results()["a"]["status"]) == (3, "error")
    assert not any(map(is_alive, pids))


def test_two_builds_at_once_take_turns(either_book, tmp_path):
    book = either_book
    book.lessons(a=cell(f"!echo ran >> {tmp_path}/count; sleep 1"))
    both = [book.start("build", "--no-site") for _ in range(2)]
    texts = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0], texts
    assert (tmp_path / "count").read_text() == "ran\n"
    assert "kept" not in "".join(texts)


@pytest.mark.parametrize(
    ("command", "code", "size"),
    [
        ("run", "!head -c 9000000 /dev/zero > big", "4m"),
        ("run", "pass", "40k"),
        ("site", "pass", "1m"),
        ("site", "pass", "4m"),
    ],
)
def test_a_full_disk_is_exit_3(tmp_path, command, code, size):
    book = BookFolder(tmp_path / "book").lessons(a=cell(code))
    book.build.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", book.build], capture_output=True
    ).returncode:
        missing("mounting a small file system needs root")
    try:
        assert "the disk is full" in book(command, status=3).text
        assert not list(book.build.rglob("*partial"))
    finally:
        subprocess.run(["umount", book.build], check=True)


@pytest.mark.parametrize(
    "code",
    [
        "for _ in range(10**6):\n    print('x' * 999)\nprint('the end')",
        "!head -c 1000000000 /dev/zero | tr '\\0' x; echo the end",
    ],
    ids=["print", "shell"],
)
@pytest.mark.thorough
def test_a_gigabyte_of_output_costs_little_memory(book, code):
    process, peak = book.lessons(a=cell(code)).start("run"), 0
    while process.poll() is None:
        try:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.1)
    assert process.returncode == 0, process.communicate()[0]
    assert 0 < peak < 300e6
    assert (book.build / "executed/lab1/a.ipynb").stat().st_size < 200_000
    assert "characters omitted" in book.printed("a")
    assert book.printed("a").endswith("the end\n")
