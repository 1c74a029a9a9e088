import itertools
import json

import pytest
from support import BookFolder, cell, front

pytestmark = pytest.mark.slow


def logging(log, gpus=1, seconds=1.0):
    return front(f"needs: {{gpus: {gpus}}}") + cell(f"""
        import json, os, time
        start = time.time()
        time.sleep({seconds})
        print(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"], start, time.time()]), file=open({str(log)!r}, "a"))
    """)


def spans(log):
    return [
        (set(filter(None, gpus.split(","))), *times) for gpus, *times in map(json.loads, log.read_text().splitlines())
    ]


def overlaps(log):
    return [a[0] & b[0] for a, b in itertools.combinations(spans(log), 2) if a[1] < b[2] and b[1] < a[2]]


def test_lessons_share_out_the_inherited_gpus(book, tmp_path):
    log = tmp_path / "log"
    book.fake_gpus(4, visible="3,GPU-11")
    book.lessons(a=logging(log, 1, 3), b=logging(log, 1, 3), c=logging(log, 2), d=logging(log, 0), e=logging(log, 3))
    book("run", "-j", "4")
    assert sorted(sorted(gpus) for gpus, *_ in spans(log)) == [[], ["3"], ["3", "GPU-11"], ["GPU-11"]]
    assert overlaps(log)
    assert not any(overlaps(log))
    assert book.results()["e"]["status"] == "skipped"


def test_two_processes_never_share_a_gpu_however_they_name_it(tmp_path):
    books = [BookFolder(tmp_path / name).lessons(a=logging(tmp_path / "log", 1, 2)) for name in "xy"]
    for book, name in zip(books, ("0", "GPU-00aa-bbbb"), strict=True):
        book.fake_gpus(1, visible=name)
    processes = [book.start("run") for book in books]
    assert "waiting for a GPU" in "".join(process.communicate()[0] for process in processes)
    assert (len(spans(tmp_path / "log")), overlaps(tmp_path / "log")) == (2, [])


def test_mig_slices_are_leased_one_to_a_lesson(book, tmp_path):
    book.fake_gpus(1, mig=True)
    book.lessons(a=logging(tmp_path / "log"), b=logging(tmp_path / "log"), c=logging(tmp_path / "log", 2))(
        "run", "-j", "2"
    )
    assert sorted(gpus.pop() for gpus, *_ in spans(tmp_path / "log")) == ["MIG-00cc-dddd", "MIG-01cc-dddd"]
    assert [(each["status"], each["warnings"]) for each in book.results().values()] == [("passed", [])] * 2 + [
        ("skipped", [])
    ]


def test_use_is_sampled_and_an_idle_gpu_is_warned_of(book):
    busy = book.fake_gpus(1) / "busy0"
    needs = front("needs: {gpus: 1}")
    done = book.lessons(busy=needs + cell(f"!touch {busy}; sleep 2; rm {busy}"), idle=needs + cell("1"))("run")
    usage = book.results()["busy"]["gpu"]
    assert (usage["peak_utilisation"], usage["peak_memory_mib"]) == (90, 2000)
    assert done.text.count("never touched") == 1
    assert "lab1/idle: warning: tier full needs a GPU, but the lesson never touched it" in done.text


@pytest.mark.thorough
def test_the_longest_lesson_starts_first(book, tmp_path):
    book.lessons(
        **{name: cell(f"!echo {name} >> {tmp_path}/order; sleep {time}") for name, time in (("a", 0), ("b", 2))}
    )
    book("run", "-j", "1")
    book("run", "-j", "1", "--force")
    assert (tmp_path / "order").read_text().split() == ["a", "b", "b", "a"]
