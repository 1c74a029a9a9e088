"""The checks of lab 2's Transformer Engine exercises. The library needs a GPU, so without one there are no cases."""

import importlib.util

import pytest
import torch
from edited_answers import from_cell, right_cases, wrong_cases
from lab_sources import DEVICE, import_from_lab

pytestmark = pytest.mark.slow
# fmt: off
EXERCISES = {
    "in_engine": ([
        {"bias=False,": 'bias=False, self_attn_mask_type="causal", kv_channels=hidden // layer.heads,'},
        {"first.weight = layer.qkv": 'first.register_parameter("weight", layer.qkv)', "=0.0": "=0"},
    ], {
        "both dropouts": {"hidden_dropout=0.0,": ""},
        "batch first": {'attn_input_format="bshd",': ""},
        "all queries": {"qkv_weight_interleaved=False,": ""},
        "no bias": {"bias=False,": ""},
        "do not copy": {"second.fc1_weight = layer.up": "second.fc1_weight.data.copy_(layer.up)"},
        "its own place": {"(first, layer.first_norm), (second,": "(second, layer.first_norm), (first,"},
    }),
    "in_fp8": ([
        {"recipe=chosen": "enabled=True, recipe=chosen"},
        {"    return forward": "    return te.autocast(recipe=chosen)(lambda x: module(x))"},
    ], {
        "should be Float8CurrentScaling": {"recipe=chosen": ""},
        "each time": {"with te.autocast(recipe=chosen):": "if True:"},
        "its autograd graph": {"module(x)": "module(x).detach()"},
    }),
}
# fmt: on


def run_check(name, edit):
    import transformer_engine.pytorch as te
    from transformer_engine.common import recipe

    checks = import_from_lab("lab2", "src.checks.engine")
    answer = from_cell("lab2", name, edit, {"te": te, "recipe": recipe, "torch": torch})[name]
    {"in_engine": checks.moved, "in_fp8": checks.in_fp8}[name](answer)


if DEVICE == "cuda" and importlib.util.find_spec("transformer_engine"):

    @pytest.mark.parametrize(("name", "edit"), right_cases(EXERCISES))
    def test_a_right_answer_passes(name, edit, capsys):
        run_check(name, edit)
        assert capsys.readouterr().out == "Correct.\n"

    @pytest.mark.parametrize(("name", "message", "edit"), wrong_cases(EXERCISES))
    def test_a_mistake_is_named(name, message, edit):
        with pytest.raises(AssertionError, match=message):
            run_check(name, edit)
