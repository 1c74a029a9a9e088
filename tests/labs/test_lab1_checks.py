"""Each check of lab 1 accepts our answer and two others, and names the cause of likely mistakes."""

import statistics
import subprocess
import time

import pytest
import torch
from edited_answers import count_checks, from_cell, from_file, right_cases, wrong_cases
from lab_sources import DEVICE, LABS, import_from_lab
from support import program

from labkit.traces import Event, Trace, from_nsight

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*(pin_memory|worker processes|fork)")]
timing, recording, reading, parts, mended = (
    import_from_lab("lab1", f"src.checks.{name}") for name in ("timing", "recording", "reading", "parts", "mended")
)
workload, repairs, suspect = (import_from_lab("lab1", f"src.{name}") for name in ("workload", "repairs", "suspect"))
PICTURES = workload.Images(workload.SIZES["cpu"], 1000)
NOTEBOOK = {
    "torch": torch,
    "time": time,
    "perf_counter": time.perf_counter,
    "statistics": statistics,
    "DataLoader": torch.utils.data.DataLoader,
    "cross_entropy": torch.nn.functional.cross_entropy,
    "normalise": workload.normalise,
    "pictures": PICTURES,
    "device": DEVICE,
    "cores": 2,
    "SIDE": suspect.SIDE,
    "suspect": suspect,
}

BY_EVENTS = """
    for _ in range(warmup):
        work()
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in "ab"] for _ in range(repeats)]
    for before, after in pairs:
        before.record()
        work()
        after.record()
    torch.cuda.synchronize()
    return statistics.median(before.elapsed_time(after) for before, after in pairs)
"""
GUARDED = 'device == "cuda" and torch.cuda.synchronize()'
IN_PAIRS = """
    pairs = {name: [torch.cuda.Event(enable_timing=True) for _ in "ab"] for name in phases}
    for name, (before, after) in pairs.items():
        before.record()
        phases[name]()
        after.record()
    synchronize()
    return {name: before.elapsed_time(after) for name, (before, after) in pairs.items()}
"""
COPY = 'images, labels = images.to("cuda"), labels.to("cuda")'
PUSHED = {
    'with torch.cuda.nvtx.range("log"):\n        log(loss, model)': 'torch.cuda.nvtx.range_push("log")\n'
    "    log(loss, model)\n    torch.cuda.nvtx.range_pop()"
}
IN_A_CONTEXT = """
    for _ in range(warmup):
        step()
    torch.cuda.synchronize()
    with torch.cuda.profiler.profile():
        for _ in range(steps):
            torch.cuda.nvtx.range("step")(step)()
        torch.cuda.synchronize()
"""
MERGED = """
    merged = []
    for start, end in sorted((each.start, each.end) for each in events):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return sum(end - start for start, end in merged)
"""
BY_EDGES = """
    edges = sorted({moment for each in events for moment in (each.start, each.end)})
    return sum(b - a for a, b in zip(edges, edges[1:]) if any(e.start <= a and b <= e.end for e in events))
"""
WITHIN = "trace.between(span.start, span.end).kernels"
NORM = "torch.nn.utils.get_total_norm(gradients)"
TALLY = "hits.index_add_(0, labels, is_right.long())"
BY_INDEX = """
    images, steps = images.clone(), torch.arange(SIDE, device=images.device)
    top, left = corners[:, :1, None] + steps[:, None], corners[:, 1:, None] + steps
    every = torch.arange(len(images), device=images.device)[:, None, None]
    images.permute(0, 2, 3, 1)[every, top, left] = images.new_zeros(())
    logits = model(images)
    hits.scatter_add_(0, labels, (logits.argmax(1) == labels).long())
    return cross_entropy(logits, labels)
"""

# For each exercise: two other right answers, and mistakes by the message that each should get.
# fmt: off
EXERCISES = {
    "time_ms": ([[BY_EVENTS], {"time.perf_counter()": "perf_counter()", "synchronize()": GUARDED}], {
        "launch alone": {"work()\n        synchronize()": "work()"},
        "before you start the clock": {"synchronize()\n        began": "began"},
        "not in milliseconds": {" * 1e3": ""},
        "warm-up calls are among": {"range(warmup)": "range(0)"},
        "That is the mean": {"statistics.median": "statistics.mean"},
        "has not reached": [BY_EVENTS.replace("torch.cuda.synchronize()", "")],
    }),
    "phase_ms": ([[IN_PAIRS], {"events[-1].sync": "torch.cuda.current_stream().sync", "cuda.Event": "Event"}], {
        "waits between phases": {"event.record()": "event.record(); event.synchronize()"},
        "from the end of the one before": {"begun.elapsed_time": "events[0].elapsed_time"},
        "enable_timing": {"enable_timing=True": ""},
        "earlier.elapsed_time": {"begun.elapsed_time(ended)": "ended.elapsed_time(begun)"},
    }),
    "ranges": ([PUSHED, {COPY: "images, labels = images.cuda(), labels.cuda()"}], {
        "never closed": {old: new.removesuffix("torch.cuda.nvtx.range_pop()") for old, new in PUSHED.items()},
        "belongs in the range 'copy'": {'range("copy")': 'range("load")'},
        "in their order": {"optimizer.zero_grad()\n        loss.backward()": "loss.backward(); optimizer.zero_grad()"},
        "Add no waits": {"loss.backward()": "loss.backward(); torch.cuda.synchronize()"},
    }),
    "capture": ([[None, IN_A_CONTEXT], {"torch.cuda.profiler.start()": "torch.cuda.cudart().cudaProfilerStart()"}], {
        "warm-up's last kernels": {"torch.cuda.synchronize()  # keep": "# keep"},
        "last step's kernels": {"torch.cuda.synchronize()  # let": "# let"},
        r"number \[0, 3, 0\]": {"range(warmup)": "range(0)"},
        "named 'step'": {'range("step")': 'range("steps")'},
    }),
    "command": ([
        ['command = "nsys profile -c cudaProfilerApi --capture-range-end stop -s none -f true'
         ' -o reports/baseline python -m src.train"'],
        {"reports/baseline": "./reports/baseline.nsys-rep --stats=true", "cuda,nvtx": "nvtx,osrt,cuda"},
    ], {
        "not kill the program": {" --capture-range-end=stop": ""},
        "begin at your call": {"--capture-range=cudaProfilerApi": ""},
        "goes to the program": {'src.train"': 'src.train --sample=none"'},
        "Do you mean --cpuctxsw": {"cpuctxsw": "cpuctxws"},
        "no spaces": {"cuda,nvtx": "cuda,nvtx, osrt"},
        "cannot trace 'ostr'": {"cuda,nvtx": "cuda,nvtx,ostr"},
        "A second run": {"--force-overwrite=true": ""},
        "would refuse": {"--force-overwrite=true": "--force-overwrite"},
    }),
    "busy_ms": ([[MERGED], [BY_EDGES]], {
        "overlap once": ["return sum(each.ms for each in events)"],
        "wholly inside": {"max(reached, event.end)": "event.end"},
        "any order": {"sorted(events, key=lambda each: each.start)": "events"},
    }),
    "idle_ms": ([{".kernels": ".work"}, {"span.ms": "span.end - span.start"}], {
        "That is the busy time": {"span.ms - ": ""},
        "lies within the range": {WITHIN: "trace.kernels"},
        "every range": {"idle +=": "idle ="},
    }),
    "parallel_loader": ([{"=cores": "=1"}, {"=cores": "=cores, persistent_workers=True, prefetch_factor=4"}], {
        "still made in the training process": {"=cores": "=0"},
        "Keep the order": {"=cores": "=cores, shuffle=True"},
        "More workers than": {"=cores": "=64"},
    }),
    "mixed_forward": ([
        ["return torch.autocast(device, dtype=torch.bfloat16)(lambda: cross_entropy(model(images), labels))()"],
        {"return cross_entropy(model(images), labels)":
            "logits = model(images)\n    return cross_entropy(logits.float(), labels)"},
    ], {
        "That is FP16": {", torch.bfloat16": ""},
        "weights must stay": ["return cross_entropy(model.bfloat16()(images.bfloat16()), labels)"],
        "loss is in BF16": {"return cross_entropy(model(images), labels)":
            "logits = model(images)\n    return cross_entropy(logits, labels)"},
    }),
    "pinning_loader": ([
        [None, "return [each.to(device=device, non_blocking=True) for each in (images, labels)]"],
        {"to(device, non_blocking=True)": "to(torch.device(device), None, True)"},
    ], {
        "does not pin": {", pin_memory=True": ""},
        "labels' small one": {"labels.to(device, non_blocking=True)": "labels.to(device)"},
        "Pinning here": {"images.to(": "images.pin_memory().to("},
    }),
    "log_tensors": ([
        {NORM: "torch.stack([each.norm() for each in gradients]).norm()"},
        {NORM: "sum(each.square().sum() for each in gradients).sqrt()"},
    ], {
        "not Python numbers": {NORM: NORM + ".item()"},
        "Detach": {".detach()": ""},
        "root of the sum": {NORM: "sum(each.norm() for each in gradients)"},
        "still reads a value": {NORM: f"torch.tensor({NORM}.item(), device=loss.device)"},
    }),
    "RawImages": ([
        {"normalise(images)": "images.to(torch.float32).sub_(127.5).div_(64)"},
        {"pictures.sample(index)": "list(pictures.sample(index))"},
    ], {
        "should give bytes": {"pictures.sample(index)": "pictures[index]"},
        "same picture": {"normalise(images)": "images.float()"},
        "Copy first": [None, "return queued_copy(normalise(images), labels)"],
    }),
    "forward": ([[BY_INDEX], {
        "images.masked_fill(square, 0)": "images * ~square",
        "device=images.device": "device=device",
        TALLY: "hits += (torch.nn.functional.one_hot(labels, 10) * is_right[:, None]).sum(0)",
    }], {
        "whole batch at once": ["return suspect.forward(model, images, labels, corners, hits)"],
        "still waits": {TALLY: "hits += labels[is_right].bincount(minlength=10)"},
        "several times in a batch": {TALLY: "hits[labels] += is_right"},
        "SIDE rows from `top`": {"corners[:, 0]": "corners[:, 1]"},
        "caller's batch": {"masked_fill": "masked_fill_"},
    }),
}
# fmt: on


def run_check(name, edit, folder):
    if name in ("ranges", "capture"):
        return getattr(recording, name)(from_file("lab1", "train", edit, folder))
    earlier = from_cell("lab1", "busy_ms", {}, from_cell("lab1", "pinning_loader", {}, NOTEBOOK))
    cell = from_cell("lab1", name, edit, earlier)
    answer = cell[name]
    return {
        "time_ms": lambda: timing.timer(answer),
        "phase_ms": lambda: timing.phases(answer),
        "command": lambda: recording.command(answer),
        "busy_ms": lambda: reading.busy(answer),
        "idle_ms": lambda: reading.idle(answer),
        "parallel_loader": lambda: parts.loader(answer, 2),
        "mixed_forward": lambda: parts.forward(answer, DEVICE),
        "pinning_loader": lambda: parts.pinning(answer, cell["queued_copy"], 2, DEVICE),
        "log_tensors": lambda: parts.log(answer, DEVICE),
        "RawImages": lambda: parts.raw(answer(), cell["copy_bytes"], PICTURES, DEVICE),
        "forward": lambda: mended.mended(answer, DEVICE),
    }[name]()


@pytest.mark.parametrize(("name", "edit"), right_cases(EXERCISES))
def test_a_right_answer_passes(name, edit, tmp_path):
    clock = time.perf_counter
    run_check(name, edit, tmp_path)
    assert time.perf_counter is clock


@pytest.mark.parametrize(("name", "message", "edit"), wrong_cases(EXERCISES))
def test_a_mistake_is_named(name, message, edit, tmp_path):
    with pytest.raises(AssertionError, match=message):
        run_check(name, edit, tmp_path)


def test_every_check_in_the_lessons_is_tried_here():
    assert count_checks("lab1") == len(EXERCISES)


def trace_of(ms):
    ranges = [Event(name, 0, ms) for name in ("step", "load", "copy", "log")]
    return Trace(ranges, [], [Event("gemm", 0, ms)], [Event("Memcpy HtoD (Pinned -> Device)", 0, ms)], [])


@pytest.mark.parametrize("name", repairs.GOALS)
def test_a_repair_that_gains_too_little_is_refused(name, capsys):
    runs = repairs.Repairs(None, "cuda", 1, 1)
    runs.traces = {"baseline": trace_of(10), name: trace_of(9)}
    with pytest.raises(AssertionError, match=r"from 10\.00 to 9\.00 ms\. Aim for"):
        runs.judge_speed(name, "baseline")
    runs.traces[name] = trace_of(4)
    runs.judge_speed(name, "baseline")
    assert capsys.readouterr().out.endswith("went from 10.00 to 4.00 ms.\n")


def test_a_repair_builds_on_the_earlier_ones_that_passed(monkeypatch):
    def measure(self, name, given):
        self.losses[name] = [given.get("loss", 1.0)]
        tried.append(given)

    monkeypatch.setattr(repairs.Repairs, "measure", measure)
    runs, tried = repairs.Repairs(dict, "cpu", 1, 1), []
    runs.measure("baseline", {})
    runs.repair("+ pinning", copy="queued")
    runs.repair("+ workers", loader="parallel")
    with pytest.raises(AssertionError, match="from the baseline's"):
        runs.repair("+ BF16", loss=2.0)
    runs.repair("+ bytes", data="raw")
    assert tried[2] == {"loader": "parallel"}
    assert (tried[4], runs.last) == ({"loader": "parallel", "copy": "queued", "data": "raw"}, "+ bytes")


def test_the_recorded_database_is_an_export_of_the_recorded_report(tmp_path):
    recorded, exported = LABS / "lab1/recorded", tmp_path / "baseline.sqlite"
    export = [program("nsys"), "export", "--type=sqlite", f"--output={exported}", recorded / "baseline.nsys-rep"]
    subprocess.run(export, check=True)
    trace = from_nsight(exported)
    assert trace == from_nsight(recorded / "baseline.sqlite")
    assert len(trace.named("step")) == 4 and trace.kernels
