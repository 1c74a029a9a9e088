"""Each check of lab 2 accepts our answer and two others, and names the cause of likely mistakes."""

import collections
import math
import os
import statistics
from types import SimpleNamespace

import pytest
import torch
from edited_answers import count_checks, from_cell, from_file, right_cases, wrong_cases
from lab_sources import DEVICE, import_from_lab

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
scaling, products, kernels, pairs, delay = (
    import_from_lab("lab2", f"src.checks.{name}") for name in ("scaling", "products", "kernels", "pairs", "delay")
)
fp8, power = (import_from_lab("lab2", f"src.{name}") for name in ("fp8", "power"))
NOTEBOOK = vars(fp8) | vars(collections) | {"mean": statistics.mean, "math": math}

LAID_OUT = "by_rows, by_columns = a_values.contiguous(), b_values.t().contiguous().t()"
SAVED = "x8.by_columns, x8.scale, weight8.by_columns, weight8.scale"
NOTED = 'tl.atomic_max(amax, tl.max(tl.abs(values)), sem="relaxed")'
FLIPPED = "tl.store(by_columns + column * rows + row, tile, inside)"
SCALED = "(tile * (1 / tl.load(scale)))"
BY_SHIFTS = """
    e, m = (byte & 127) >> mantissa_bits, byte % (1 << mantissa_bits)
    power = max(e, 1) - (1 << exponent_bits - 1) + 1 - mantissa_bits
    return (1 - 2 * (byte >> 7)) * (m + (bool(e) << mantissa_bits)) * 2.0**power
"""
AS_A_LIST = """
    amax = x.abs().max().item()
    scale = max(self.seen[-self.history :] or [amax]) / 448
    self.seen.append(amax)
    return torch.clip(x / scale, -448, 448).to(E4M3), scale
"""

# For each exercise: two other right answers, and mistakes by the message that each should get.
# fmt: off
EXERCISES = {
    "decode": ([[BY_SHIFTS], {"-magnitude if sign else magnitude": "(-1) ** sign * magnitude"}], {
        "Check the bias": {"(exponent_bits - 1) - 1": "(exponent_bits - 1)"},
        "subnormal": {"(1 - bias)": "(-bias)"},
        "highest bit": {"-magnitude if sign else ": ""},
        "Use the formula": ["return torch.tensor(byte).byte().view(E4M3 if exponent_bits == 4 else E5M2).item()"],
    }),
    "quantise": ([
        {".clamp(min=1e-30) / largest": " / largest\n    scale = torch.where(scale > 0, scale, 1.0)"},
        {"(x / scale)": "(x * scale.reciprocal())", ".clamp(min=1e-30)": ".clamp(min=1e-12)"},
    ], {
        "may be negative": {".abs()": ""},
        "the reciprocal": {"to(dtype), scale": "to(dtype), 1 / scale"},
        "format that was asked for": {"torch.finfo(dtype).max": "448"},
        "divide by zero": {".clamp(min=1e-30)": ""},
        "tiny values": {".clamp(min=1e-30) / largest": ".clamp(min=1) / largest"},
    }),
    "quantise_mx": ([
        {"exact.log2().ceil().exp2()": "2.0 ** exact.frexp().exponent"},
        {".clamp(min=1e-30)": "", "exp2()": "exp2().where(exact > 0, 1.0)"},
    ], {
        "Round the scale up": {".ceil()": ".round()"},
        "a power of two": {".ceil()": ""},
        "divide by zero": {".clamp(min=1e-30)": ""},
        "the scales": {"E4M3), scale": "E4M3), scale.squeeze(-1)"},
    }),
    "DelayedScale": ([
        ["self.seen, self.history = [], history", AS_A_LIST],
        {"max(self.earlier, default=amax)": "torch.stack(list(self.earlier or [amax])).max()"},
    ], {
        "earlier tensors alone": {"max(self.earlier, default=amax)": "max([*self.earlier, amax])"},
        "before any clamping": {"append(amax)": "append(values.float().abs().max() * scale)"},
        "Clamp before": {".clamp(-448, 448)": ""},
        "largest of the last two": {"maxlen=history": ""},
    }),
    "fp8_matmul": ([
        {"to_fp8(a), to_fp8(b)": "to_fp8(a.contiguous()), to_fp8(b.t().contiguous())",
         LAID_OUT: "by_rows, by_columns = a_values, b_values.t()"},
        {"a_scale, b_scale, out_dtype=a.dtype)": "scale_a=a_scale, scale_b=b_scale, out_dtype=torch.float).bfloat16()"},
    ], {
        "second matrix must": {"b_values.t().contiguous().t()": "b_values.contiguous()"},
        "first matrix must": {"a_values.contiguous()": "a_values"},
        "both scales": {"a_scale, b_scale, out": "a_scale, a_scale, out"},
        "product is wrong": {"to_fp8(b)": "(b.to(E4M3), torch.ones((), device=b.device))"},
        "comes in FP8": {", out_dtype=a.dtype)": ").bfloat16()"},
        "in BF16": {"out_dtype=a.dtype": "out_dtype=torch.float"},
    }),
    "best_gain": ([
        ["return 1 / (0.5 + cast_bytes * rate / bandwidth * (1 / m + 1 / n) / 2)"],
        {"(m * k + k * n)": "k * (m + n)"},
    ], {
        "is not cast": {"k * n)": "k * n + m * n)"},
        "a multiplication and an addition": {"2 * m": "m"},
        "twice as fast": {"bf16_seconds / 2": "bf16_seconds"},
    }),
    "Fp8Linear": ([
        {SAVED: SAVED.replace("columns", "rows"), "Fp8(None, ": "Fp8.of(",
         "(gradient8.t(), x8)": "(x8.t(), gradient8).t()"},
        {"quantised(gradient, E5M2)": "Fp8.of(*to_fp8(gradient.float(), E5M2))"},
    ], {
        "to E5M2": {"gradient, E5M2": "gradient, E4M3"},
        "right one transposed": {"gradient8.t(), x8": "gradient8, x8"},
        "All three": {"product(gradient8, weight8)": "gradient @ weight8.by_columns.bfloat16() * weight8.scale"},
        "scaled before": {"quantised(gradient, E5M2)": "Fp8.of(gradient.to(E5M2), torch.ones_like(x8.scale))"},
        "and then that of the weight": {"return for_x, for_weight": "return for_weight, for_x"},
        "got 2.0 bytes": {SAVED: "*x8, *weight8", "None, *": "*", "[:2]": "[:3]", "[2:]": "[3:]"},
        "stored by columns": {SAVED: SAVED.replace("columns", "rows")},
        "gradient once": {"product(gradient8.t(), x8)": "product(quantised(gradient.t(), E5M2), x8)"},
        "Are both scaled": {"quantised(weight, E4M3)": "Fp8.of(weight.to(E4M3), torch.ones_like(x8.scale))"},
        "skip its product": {"if wants_weight else None": ""},
    }),
    "cast_sizes": ([
        ["heights = [n * tokens for n in (1, 1, 1, 4, 3, 1, 4, 1)] + [n * hidden for n in (3, 1, 4, 4)]\n"
         "return {index: height * hidden for index, height in enumerate(heights)}"],
        {"inputs * hidden * outputs * hidden": "inputs * outputs * hidden**2.0"},
    ], {
        "You list 8": {'sizes[f"{name}: gradient"] =': "_ ="},
        "not bytes": {"return sizes": "return {name: 2 * each for name, each in sizes.items()}"},
        "its layer's output": {"tokens * outputs": "tokens * inputs"},
    }),
    "delayed_tile": ([
        {NOTED: "tl.atomic_max(amax, tl.maximum(tl.max(values), -tl.min(values)))"},
        {"values * (1 / tl.load(scale))": "values / tl.load(scale)"},
    ], {
        "times `stride`": {"by_rows + down * stride + across": "by_rows + place"},
        "may be negative": {"tl.abs(values)": "values"},
        "the same number": {NOTED: "tl.store(amax, tl.maximum(tl.load(amax), tl.max(tl.abs(values))))"},
        "before you divide": {"tl.abs(values)": "tl.abs(values / tl.load(scale))"},
        "after GELU": {NOTED: NOTED.replace("values", "tl.load(matrix + place, exists, other=0.0).to(tl.float32)")},
    }),
    "plain": ([
        {SCALED: "(tile / tl.load(scale))"},
        {FLIPPED: "tl.store(by_columns + tl.trans(column * rows + row), tl.trans(tile), tl.trans(inside))"},
    ], {
        "each is `rows` long": {"column * rows + row": "column * columns + row"},
        "divided by the scale": {SCALED: "(tile * tl.load(scale))"},
        "wrote outside": {FLIPPED: FLIPPED.replace(", inside", "")},
        "still to be written": ["raise NotImplementedError"],
        "Nothing was stored": {"program_id(1)": "program_id(2)"},
    }),
    "with_gelu": ([
        {"tile *= gate(tile)": "tile *= tl.sigmoid(1.5957691 * tile + 0.0713548 * tile * tile * tile)"},
        {SCALED: "(tile / tl.load(scale))"},
    ], {
        r"x \* gate\(x\)": {"tile *= gate(tile)": "tile = gate(tile)"},
        "slope at `hidden`": {"tl.load(hidden + at": "tl.load(matrix + at"},
    }),
    "gap_over_noise": ([
        {"math.isnan(final)": "final != final", "math.inf": "float('inf')"},
        {"mean(candidate[-20:])": "torch.tensor(candidate[-20:]).mean().item()"},
    ], {
        "first reference": {"finals[0]": "mean(finals)"},
        "never negative": {"abs(": "("},
        "last 20": {"mean(candidate[-20:])": "candidate[-1]"},
        "no others": {"[-20:]": ""},
        "A reference's final loss": {"mean(losses[-20:])": "losses[-1]"},
        "infinitely far": {"math.isnan(final)": "False"},
    }),
    "paired_gap": ([
        {"zip(candidates, references)": "[(own, references[seed]) for seed, own in enumerate(candidates)]"},
        {"stdev(within) / math.sqrt(len(within))": "torch.tensor(within).var().div(len(within)).sqrt().item()"},
    ], {
        "the higher one": {"for own, other in": "for other, own in"},
        "square root": {" / math.sqrt(len(within))": ""},
        "not of the losses": {"stdev(within)": "stdev(mean(each[-20:]) for each in candidates)"},
        "gap's sign": {"return mean(within)": "return mean(map(abs, within))"},
        "last 20": {"[-20:]": "[-1:]"},
        "the better one": {"return mean(within)": "return abs(mean(within))"},
    }),
    "health": ([
        {".item()": ""},
        {"(x / scale).abs() > 448": "x.abs() > 448 * scale"},
    ], {
        "zero before": {" & (x != 0)": ""},
        "exactly on the limit": {"(x / scale).abs() > 448": "values.float().abs() == 448"},
        "either sign": {".abs() >": " >"},
    }),
    "Caster": ([
        {"maxlen=16": "maxlen=1"},
        {"self.histories[name]": "self.histories[name, x.shape]", "/ 448": "/ 224"},
    ], {
        "suits a large one": {"[name]": "[x.shape]"},
        "has grown": {"append(own)": "append(own.clamp(max=448 * scale))"},
        "Keep the scaling delayed": {"max(history, default=own)": "own"},
        "has shrunk": {"maxlen=16": ""},
    }),
}
# fmt: on


def run_check(name, edit, folder):
    if name in ("plain", "with_gelu"):
        return getattr(kernels, name)(from_file("lab2", "cast", edit, folder), DEVICE)
    if name == "delayed_tile":
        return delay.kernel(from_file("lab2", "delayed", edit, folder), DEVICE)
    cell = from_cell("lab2", name, edit, NOTEBOOK)
    answer = cell[name]
    return {
        "decode": lambda: scaling.decoder(answer),
        "quantise": lambda: scaling.quantiser(answer),
        "quantise_mx": lambda: scaling.blocks(answer),
        "DelayedScale": lambda: scaling.delayed(answer),
        "fp8_matmul": lambda: products.matmul(answer, DEVICE),
        "best_gain": lambda: products.gain(answer),
        "Fp8Linear": lambda: products.linear(cell["fp8_linear"], DEVICE),
        "cast_sizes": lambda: delay.sizes(answer),
        "gap_over_noise": lambda: products.noise(answer),
        "paired_gap": lambda: pairs.paired(answer),
        "health": lambda: scaling.health(answer),
        "Caster": lambda: scaling.mended(answer),
    }[name]()


@pytest.mark.parametrize(("name", "edit"), right_cases(EXERCISES))
def test_a_right_answer_passes(name, edit, tmp_path, capsys):
    run_check(name, edit, tmp_path)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(("name", "message", "edit"), wrong_cases(EXERCISES))
def test_a_mistake_is_named(name, message, edit, tmp_path):
    with pytest.raises(AssertionError, match=message):
        run_check(name, edit, tmp_path)


def test_every_check_in_the_lessons_is_tried_here():
    assert count_checks("lab2") == len(EXERCISES)


def test_the_power_is_read_from_the_gpu_in_use_and_may_be_unknown(tmp_path, monkeypatch):
    (smi := tmp_path / "nvidia-smi").write_text(
        '#!/bin/sh\n[ "$1" = --id=GPU-ab12 ] && echo "1410, 1980, 698.5, [N/A]"'
    )
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid="ab12"))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    ms, reading = power.sustain(lambda: sum(range(1000)), seconds=0.2)
    assert (ms > 0, reading[:3], math.isnan(reading.limit_watts)) == (True, (1410, 1980, 698.5), True)


def test_a_layer_can_be_tuned_more_often_than_pytorch_would_recompile_it(monkeypatch):
    bench, transformer = (import_from_lab("lab2", f"src.{name}") for name in ("bench", "transformer"))
    monkeypatch.setattr("torch._dynamo.config.recompile_limit", 1)
    runs = bench.Bench("cpu", batch=1, sequence=4, hidden=8, heads=2)
    for name, linear in (("first", torch.nn.functional.linear), ("second", lambda x, weight: x @ weight.t())):
        runs.compare(name, transformer.default_attention, linear, runs.compiled)
    assert runs.largest_error("second") < 1


@pytest.mark.parametrize("chosen", [None, "/usr/local/cuda/bin/ptxas"])
def test_the_cast_kernels_use_pytorchs_assembler_unless_one_is_chosen(chosen, tmp_path, monkeypatch):
    (ptxas := tmp_path / "torch/bin/ptxas").parent.mkdir(parents=True)
    ptxas.touch()
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "torch/__init__.py"))
    others = {name: value for name, value in os.environ.items() if name != "TRITON_PTXAS_PATH"}
    monkeypatch.setattr(os, "environ", others | ({"TRITON_PTXAS_PATH": chosen} if chosen else {}))
    from_file("lab2", "cast", {}, tmp_path)
    assert os.environ["TRITON_PTXAS_PATH"] == (chosen or str(ptxas))


def test_the_layers_input_does_not_repeat_its_weights():
    bench, transformer = (import_from_lab("lab2", f"src.{name}") for name in ("bench", "transformer"))
    torch.manual_seed(bench.labkit.current_seed())  # as a notebook's first cell does
    runs, layers = bench.Bench(DEVICE, batch=2, sequence=64, hidden=64, heads=2), []
    linear = torch.nn.functional.linear
    runs.compare("plain", transformer.default_attention, linear, lambda layer: layers.append(layer) or layer)
    pair = torch.stack([runs.x.flatten(), layers[0].qkv.flatten()[: runs.x.numel()]])
    assert abs(pair.float().corrcoef()[0, 1]) < 0.1


def test_a_delayed_scale_comes_from_the_step_before():
    delayed = import_from_lab("lab2", "src.delayed")
    cast = delayed.DelayedCast()
    ones = torch.ones(16, 16, device=DEVICE, dtype=torch.bfloat16)
    scales = [cast(size * ones, fp8.E4M3).scale.item() * 448 for size in (1, 8, 2, 2)]
    assert scales == pytest.approx([1, *(delayed.HEADROOM * size for size in (1, 8, 2))])


def test_the_tuned_layer_finds_the_plain_ones_gradients(monkeypatch):
    bench, tuned, transformer = (import_from_lab("lab2", f"src.{name}") for name in ("bench", "tuned", "transformer"))
    monkeypatch.setattr(torch, "compile", lambda function: function)
    runs = bench.Bench(DEVICE, batch=2, sequence=16, hidden=32, heads=2)
    runs.compare("plain", transformer.default_attention, torch.nn.functional.linear)
    runs.compare("tuned", transformer.default_attention, None, tuned.with_delayed_scales)
    # Triton's interpreter rounds some values to half of what they should be.
    assert runs.largest_error("tuned") < (13 if DEVICE == "cuda" else 30)
