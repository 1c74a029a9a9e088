"""Each check of lab 8 accepts our answer and two others, and names likely mistakes. The engine's tokens are right."""

import asyncio
import math
import random
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import openai
import pytest
import torch
from edited_answers import from_cell, from_file, right_cases, wrong_cases
from hopper_compiler import compiled_for_hopper
from lab_sources import DEVICE, LABS, import_from_lab
from support import copy_of_course

pytestmark = [pytest.mark.slow, pytest.mark.thorough, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
phases, paging, batching, serving = (
    import_from_lab("lab8", f"src.checks.{name}") for name in ("phases", "paging", "batching", "serving")
)
llama, weights, engine, requests, scheduler, static, judge, running, load = (
    import_from_lab("lab8", f"src.{name}")
    for name in ("llama", "weights", "engine", "requests", "scheduler", "static", "judge", "running", "load")
)
import_from_lab("lab8", "src.interpreter").allow_loops()
NOTEBOOK = {"torch": torch, "functional": torch.nn.functional, "causal": llama.causal, "math": math}
IMPORTS = {"users_that_fit": {"from src.": "from lab8.src."}}

# By check: its module, and the name in a cell or the file that it tests.
PLACES = {
    "work": (phases, "least_work"),
    "cache": (phases, "GrowingCache"),
    "generate": (phases, "generate"),
    "static_cache": (phases, "StaticCache"),
    "buckets": (phases, "graphs.py"),
    "quantize": (phases, "int8.py"),
    "matvec": (phases, "int8.py"),
    "fusion": (phases, "fused.py"),
    "allocator": (paging, "blocks.py"),
    "kernel": (paging, "paged.py"),
    "admit": (batching, "scheduler.py"),
    "go_on": (batching, "scheduler.py"),
    "stream": (serving, "events.py"),
    "arrivals": (serving, "poisson"),
    "fleet": (serving, "servers_for"),
    "users": (serving, "users_that_fit"),
    "prefixes": (serving, "tokens_reused"),
    "batch": (serving, "one_pass.py"),
}
# fmt: off
EXERCISES = {
    "work": ([
        {"config.kv_heads * config.head_width": "config.width * config.kv_heads / config.heads"},
        {"in_head + in_cache)": "in_head + in_cache + config.width)"},
    ], {
        "only the last": {"new * in_layers + in_head": "new * (in_layers + in_head)"},
        "a key and a value": {"layers * 2 * kv_width": "layers * kv_width"},
        "four matrices": {"3 * config.hidden": "2 * config.hidden"},
    }),
    "cache": ([
        {"self.kept[layer] is not None": "self.kept[layer]"},
        {"torch.cat([old_keys, keys])": "torch.vstack((old_keys, keys))"},
    ], {
        "must see those before": {"self.kept[layer] = keys, values": "pass"},
        "after this one|must see": {"[old_values, values]": "[values, old_values]"},
        "each layer its own": {"self.kept[layer]": "self.kept[0]"},
    }),
    "generate": ([
        {"int(logits.argmax())": "logits[0].topk(1).indices.item()"},
        {", rows=slice(-1, None))": ")[-1]"},
    ], {
        "count on from the prompt": {"done += len(fresh)": "done += 1"},
        "not the one": {"argmax": "argmin"},
        "only what is new": {"fresh = [int(logits.argmax())]": "fresh = fresh + [int(logits.argmax())]; done = 0"},
    }),
    "static_cache": ([
        {"self.places <= self.positions[": "self.places < 1 + self.positions["},
        {"sharing = queries.unflatten(1, (kv_heads, -1))": "sharing = queries[:, :, None]",
         "so_far).flatten": "so_far, enable_gqa=True).flatten"},
    ], {
        "and including that": {"self.places <=": "self.places <"},
        "its own position": {"[own, :, self.positions]": "[own, :, self.positions[:1]]"},
        "from the CPU": {"torch.arange(texts, device=keys.device)": "torch.arange(texts)"},
        "A list": {"torch.arange(texts, device=keys.device)": "list(range(texts))"},
        "Python may read none": {"[own, :, self.positions]": "[own, :, self.positions.tolist()]"},
    }),
    "buckets": ([
        {"buffer[:count] = given": "buffer[:count].copy_(given)"},
        {"buffer[count:size]": "buffer[count:]"},
    ], {
        "smallest graph": {"min(each for": "max(each for"},
        "blanks there": {"buffer[count:size] = blank": ""},
        "Return a clone": {".clone()": ""},
        "in place": {"buffer[:count] = given": "buffer = given.clone()"},
    }),
    "quantize": ([
        {".clamp(min=1e-12) / 127": " / 127 + 1e-20"},
        {".round().to(torch.int8)": ".add(0.5).floor().char()"},
    ], {
        "nearest whole": {".round()": ""},
        "either sign": {"wide.abs()": "wide"},
        "divide by zero": {".clamp(min=1e-12)": ""},
    }),
    "matvec": ([
        {"w.to(tl.float32) * vector": "w * vector"},
        {"mask=inside, other=0": "mask=inside, other=1"},
    ], {
        "row's scale": {" * scale,": ","},
        "three steps": {"sums +=": "sums ="},
        "(?s)not compile.*Break": {"        col = first": "        if first >= cols: break\n        col = first"},
        "beyond the end": {"axis=1) * scale, mask=row < rows": "axis=1) * scale"},
    }),
    "fusion": ([
        {"factor *= tl.rsqrt(tl.sum(x * x) / COLS + 1e-5)": "x /= tl.sqrt(tl.sum(x * x / COLS) + 1e-5)"},
        {"in_pairs(start, hidden, HEIGHT), COLS": "start + tl.arange(0, HEIGHT // 2), COLS",
         "gate, up = both.reshape(HEIGHT // 2, 2).split()": "gate = both; up = products("
         "w_ptr, scale_ptr, gain_ptr, x_ptr, hidden + start + tl.arange(0, HEIGHT // 2), COLS, OVERLAP)"},
    ], {
        "each row's factor": {"axis=1) * factor": "axis=1)"},
        "mean of the squares": {" / COLS + 1e-5": " + 1e-5"},
        "by the gain": {"x *= tl.load(gain_ptr + col).to(tl.float32)": ""},
        "Add 1e-5": {" + 1e-5": ""},
        "(?s)not compile.*Delete": {"    if gain_ptr is": "    del tile; tile = widened(stored)\n    if gain_ptr is"},
        "float32 first": {"(x_ptr + col).to(tl.float32)": "(x_ptr + col)"},
        "Row i is a gate": {"gate, up = both": "up, gate = both"},
        "Only the first program": {"tl.program_id(0) * (HEIGHT // 2)": "tl.program_id(0) * HEIGHT"},
    }),
    "allocator": ([
        {"self.free.pop()": "self.free.pop(0)", "self.tables.get(": "self.tables.setdefault("},
        {"-(-tokens // self.size)": "(tokens + self.size - 1) // self.size"},
    ], {
        "Round up": {"-(-tokens // self.size)": "tokens // self.size"},
        "One is lost": {"self.free.extend(self.tables.pop(owner))": "del self.tables[owner]"},
        "have the slots": {"own[place // self.size] * self.size": "place // self.size * self.size"},
        "must return True": {"lacking > len": "lacking >= len"},
    }),
    "kernel": ([
        {"tl.sum(keys * query[None, :], axis=1)": "tl.sum(keys.T * query[:, None], axis=0)"},
        {"head // (HEADS // KV_HEADS)": "head * KV_HEADS // HEADS"},
    ], {
        "scale the scores": {" * scale\n": "\n"},
        "Correct both sums": {"mixed * fade": "mixed"},
        "no weight": {"tl.where(used, ": "tl.where(True, "},
        "(?s)not compile.*Loop-carried variable mixed": {"mixed = tl.zeros([WIDTH], tl.float32)": "mixed = 0.0"},
        "minus infinity": {'peak = -float("inf")': "peak = 0.0"},
        "share the first": {"head // (HEADS // KV_HEADS)": "head % KV_HEADS"},
    }),
    "admit": ([
        {"grow(newcomer, chunk)": "grow(newcomer, newcomer.cached + chunk)"},
        {"min(newcomer.pending, budget)": "min(len(newcomer.tokens), budget)"},
    ], {
        "what is left of the budget": {"min(newcomer.pending, budget)": "newcomer.pending"},
        "not for the whole prompt": {"grow(newcomer, chunk)": "grow(newcomer, newcomer.pending)"},
        "most_running": {" and len(self.running) < self.most_running": ""},
        "third must wait": {"budget > 0": "budget >= 0"},
    }),
    "go_on": ([
        {"self.waiting.appendleft(youngest)": "self.waiting.insert(0, youngest)"},
        {"youngest = self.running.pop()": "*self.running, youngest = self.running"},
    ], {
        "front of the queue": {"appendleft": "append"},
        "nothing in the cache": {"youngest.cached = 0": ""},
        "too little room": {"request.cached + count": "count"},
    }),
    "stream": ([
        {'.rstrip("\\ufffd")': '.replace("\\ufffd", "")'},
        {"whole[len(sent) :]": "whole.removeprefix(sent)"},
    ], {
        "unfinished letter": {'.rstrip("\\ufffd")': ""},
        "only the text that is new": {"sent = whole": ""},
        "set the reason": {'            reason = "stop"\n': ""},
    }),
    "arrivals": ([
        {"chance.expovariate(rate)": "-math.log(1 - chance.random()) / rate"},
        {"return moments": "return sorted(chance.uniform(0, count / rate) for _ in range(count))"},
    ], {
        "too even": {"chance.expovariate(rate)": "1 / rate"},
        "not the gaps": {"clock +=": "clock ="},
        "mean gap": {"(rate)": "(1 / rate)"},
    }),
    "fleet": ([
        {"math.ceil(demand / trusted)": "-(-demand // trusted)"},
        {"p99 > goal_ms": "not p99 <= goal_ms"},
    ], {
        "the spare": {" + 1": ""},
        "equals the goal": {"p99 > goal_ms": "p99 >= goal_ms"},
        "Trust no load": {"break": "continue"},
        "Round up": {"math.ceil": "math.floor"},
    }),
    "users": ([
        {"int(room // (for_a_token * tokens))": "math.floor(room / for_a_token / tokens)"},
        {"(0.9 * gigabytes - billions * weight_bytes) * 1e9": "9e8 * gigabytes - 1e9 * billions * weight_bytes"},
    ], {
        "a key and a value": {"2 * 2": "2"},
        "do not fit": {"max(0, ": "("},
    }),
    "prefixes": ([
        {"tuple(prompt[:end])": "str(prompt[:end])"},
        {"end < len(prompt)": "end != len(prompt)"},
    ], {
        "every token before it": {"prompt[:end]": "prompt[end - block_size : end]"},
        "last token must be computed": {" and end < len(prompt)": ""},
        "last block is kept too": {"len(prompt) + 1": "len(prompt)"},
        "Count tokens": {"reused += block_size": "reused += 1"},
    }),
    "batch": ([
        {"attend, last_rows)": "attend=attend, rows=last_rows)", "= model(": "= model.forward("},
        {"torch.tensor(lengths).cumsum(0) - 1": "[sum(lengths[: at + 1]) - 1 for at in range(len(texts))]"},
    ], {
        "start at 0": {"torch.cat([torch.arange(length) for length in lengths])": "torch.arange(sum(lengths))"},
        "itself alone": {"torch.cat([causal(*own) for own in by_text])": "causal(queries, keys, values)"},
        "places in the joined list": {".cumsum(0)": ""},
        "Give `rows`": {"attend, last_rows)": "attend)[last_rows]"},
        "Call it once": {"    logits =": "    model.logits_of([1])\n    logits ="},
    }),
}
# fmt: on


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    def run(name, edit):
        module, place = PLACES[name]
        check = getattr(module, name)
        if not place.endswith(".py"):
            return check(from_cell("lab8", place, edit | IMPORTS.get(place, {}), NOTEBOOK)[place])
        monkeypatch.setattr(module, "reload", lambda module: None)
        monkeypatch.setattr(module, place[:-3], from_file("lab8", place[:-3], edit, tmp_path))
        return check(DEVICE) if "device" in check.__wrapped__.__annotations__ else check()

    return run


@pytest.mark.parametrize(("name", "edit"), right_cases(EXERCISES))
def test_a_right_answer_passes(run_check, name, edit, capsys):
    run_check(name, edit)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(("name", "message", "edit"), wrong_cases(EXERCISES))
def test_a_mistake_is_named(run_check, name, message, edit):
    with pytest.raises(AssertionError, match=message):
        run_check(name, edit)


def test_every_check_in_the_lessons_is_tried_here():
    lessons = "".join(path.read_text() for path in (LABS / "lab8").glob("*.md"))
    assert sorted(re.findall(r"^check\.(\w+)", lessons, re.M)) == sorted([*EXERCISES, "repaired"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"most_running": 6}, None),
        ({"most_running": 5}, None),
        ({"most_running": 7, "blocks": 80, "block_size": 4}, None),
        ({"most_running": 1}, "Too few"),
        ({"blocks": 400}, "no more memory"),
        ({}, "a second time"),
    ],
)
def test_the_slow_servers_settings(changes, message, capsys):
    def run(settings):
        model = weights.random(llama.TINY, "cpu")
        return engine.Engine(model, scheduler.Scheduler, settings).run(requests.mix(llama.TINY, 64, seed=2))

    suspect = engine.Settings(blocks=40, block_size=8, budget=64, most_running=32, longest=112)
    if message:
        with pytest.raises(AssertionError, match=message):
            batching.repaired(replace(suspect, **changes), suspect, run)
    else:
        batching.repaired(replace(suspect, **changes), suspect, run)
        assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize("seed", range(6))
def test_every_token_is_right_whatever_the_settings(seed):
    chance = random.Random(seed)
    settings = engine.Settings(
        blocks=chance.randint(14, 30),
        block_size=8,
        budget=chance.choice([9, 64]),
        most_running=chance.choice([3, 8]),
        longest=112,
        kernel=seed == 0,
        graphs=seed % 2 == 0,
    )
    model = weights.random(llama.TINY, DEVICE)
    served = requests.mix(llama.TINY, 2 if settings.kernel else 20, seed)
    own = engine.Engine(model, static.StaticScheduler if seed == 5 else scheduler.Scheduler, settings)
    own.run(served)
    for request in served:
        assert len(request.generated) == request.most
        judge.require_right(model, request.prompt, request.generated)
    assert len(own.allocator.free) == settings.blocks


def test_a_step_with_chunks_is_replayed_from_a_graph(monkeypatch):
    model = weights.random(llama.TINY, DEVICE)
    own = engine.Engine(model, scheduler.Scheduler, replace(engine.ON_CPU, graphs=True))
    # The graphs keep the method that they have recorded.
    monkeypatch.delattr(engine.Engine, "_mixed")
    served = requests.mix(llama.TINY, 24, seed=0)
    assert any(step.decoded and step.prefilled for step in own.run(served))
    for request in served:
        judge.require_right(model, request.prompt, request.generated)


def test_a_step_with_more_chunks_than_a_graph_holds_runs_without_one():
    model = weights.random(llama.TINY, DEVICE)
    own = engine.Engine(model, scheduler.Scheduler, replace(engine.ON_CPU, graphs=True, budget=80, most_running=40))
    served = [requests.Request([number, 7], 2) for number in range(40)]
    assert own.run(served)[0].prefilled == 80
    for request in served:
        judge.require_right(model, request.prompt, request.generated)


@pytest.mark.parametrize("bits", [16, 8])
def test_the_fused_decoder_gives_the_plain_models_logits(bits):
    model = weights.random(replace(llama.TINY, vocabulary=64), DEVICE)
    for name, gain in model.named_parameters():
        if "norm" in name:
            gain *= torch.linspace(0.5, 1.5, len(gain), device=DEVICE)
    if bits == 8:
        model = phases.int8.quantized(model)
    tiles = dict.fromkeys(phases.fused.TILES[bits], (32, 4)) | {"qkv": (8, 4), "attention": (8, 4)}
    decode = phases.fused.Decoder(model, 4, tiles)
    decode.cache.fill_(math.nan)
    text = [5, 60]
    found = [decode(*torch.tensor([[token], [place]], device=DEVICE)) for place, token in enumerate(text)]
    torch.testing.assert_close(torch.cat(found), model.logits_of(text), atol=1e-4, rtol=1e-4)


def test_the_continuous_batching_of_transformers_gives_our_tokens():
    model = weights.random(llama.TINY, "cpu")
    ours = requests.mix(llama.TINY, 40, seed=0)
    theirs = requests.mix(llama.TINY, 40, seed=0)
    engine.Engine(model, scheduler.Scheduler, engine.ON_CPU).run(ours)
    with import_from_lab("lab8", "src.library").Library(model, engine.ON_CPU) as library:
        asyncio.run(library.run(theirs))
    assert [each.generated for each in theirs] == [each.generated for each in ours]


@pytest.mark.parametrize(("goal_ms", "expected"), [(50, 0), (200, 150), (900, 200)])
def test_servers_are_compared_where_their_p99_reaches_the_goal(goal_ms, expected):
    loads = [
        SimpleNamespace(first_token_ms=lambda _, p99=p99: p99, steady_tokens_a_second=tokens)
        for p99, tokens in ((100, 100), (300, 200), (800, 190))
    ]
    assert load.tokens_within(loads, goal_ms) == expected


def test_the_judge_sees_an_answer_that_ignores_a_part_of_its_prompt():
    model = weights.random(llama.TINY, "cpu")
    prompt = list(range(30, 70))
    request = requests.Request(prompt[10:], 24)
    engine.Engine(model, scheduler.Scheduler, engine.ON_CPU).run([request])
    with pytest.raises(AssertionError, match="not the one"):
        judge.require_right(model, prompt, request.generated)


def test_the_server_refuses_bad_requests_and_outlives_a_client_that_leaves():
    with running.serve("cpu", engine.ON_CPU) as address:
        client = openai.OpenAI(base_url=address.url, api_key=address.key, max_retries=0)
        asked = {"model": "ours", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 50, "stream": True}
        wrong = [{"messages": [{"role": "user"}]}, {"messages": "Hi"}, {"max_tokens": 200}, {"stream": False}]
        for change in (*wrong, {"extra_body": {"token_ids": [512]}}, {"extra_body": {"token_ids": []}}):
            with pytest.raises(openai.BadRequestError):
                client.chat.completions.create(**asked | change)
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="another").chat.completions.create(**asked)
        with client.chat.completions.create(**asked) as left:
            next(left)
        events = [each.choices[0] for each in client.chat.completions.create(**asked)]
        assert (len("".join(each.delta.content for each in events)), events[-1].finish_reason) == (50, "length")
        model = weights.random(llama.TINY, "cpu")
        assert judge.score(model, address, rate=200, limit_ms=0, seconds=0.1) == 0
        assert judge.score(model, address, rate=200, limit_ms=math.inf, seconds=0.1) > 0


def test_the_kernels_compile_for_hopper():
    code = """
import torch
from src import fused, int8, llama, paged
half = {"dtype": torch.bfloat16}
pool = torch.empty(8, 32, 8, 64, **half)
paged.in_place(torch.empty(2, 32, 64, **half), pool, pool, torch.zeros(2, 40).long(), torch.ones(2).long())
x = torch.empty(2048, **half)
int8.matvec[(1,)](x.char(), x.float(), x, x, 2048, 2048, HEIGHT=1, WIDTH=1024)
model = llama.Llama(llama.Config(vocabulary=64, width=128, hidden=128, layers=1, heads=2, kv_heads=1))
decode = fused.Decoder(int8.quantized(model.requires_grad_(False).bfloat16()), 32)
decode.overlap = True
decode(torch.tensor([0]), torch.tensor([0]))
"""
    names = {each.name for each in compiled_for_hopper(code, LABS / "lab8")}
    assert names == {"attend_paged", "matvec", "qkv", "attention", "linear", "gate_up"}


def test_the_real_model_matches_transformers_and_speaks_english(tmp_path):
    book = copy_of_course(tmp_path)
    book("data")
    book("run", "lab8/01_phases")
    printed = book.printed("01_phases", "lab8")
    assert ("same_tokens: 32" in printed, "graphics" in printed.lower()) == (True, True), printed
    shutil.rmtree(book.build / "data")


def test_triton_inference_server_batches_requests_and_gives_the_models_tokens(tmp_path):
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", tmp_path / "server"]
    subprocess.run([sys.executable, "-m", "pip", *install, "nvidia-pytriton==0.7.0"], check=True)
    book = copy_of_course(tmp_path)
    book.env["PYTHONPATH"] = str(tmp_path / "server")
    book("run", "lab8/06_at_work")
    (result,) = book.report()["lessons"]
    claims = {each["name"]: each["value"] for each in result["claims"]}
    assert (result["tier"], claims["same_answers"] >= 99.5, claims["mean_batch"] >= 2) == ("full", True, True)
    shutil.rmtree(tmp_path / "server")
