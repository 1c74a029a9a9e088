"""The checks of the layer in Transformer Engine, which need a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..fp8 import error_percent
from ..transformer import Layer, default_attention
from . import exercise

_RECIPES = {"delayed": "DelayedScaling", "current": "Float8CurrentScaling", "block": "Float8BlockScaling"}


@exercise
def moved(in_engine: Callable) -> None:
    import transformer_engine.pytorch as te

    for hidden, heads in ((256, 2), (128, 2)):
        layer = _layer(hidden, heads)
        x = torch.randn(2, 128, hidden, device="cuda", dtype=torch.bfloat16)
        expected = layer(x) - x
        engine = in_engine(layer)
        assert isinstance(engine, te.TransformerLayer), "Return a te.TransformerLayer."
        _require_same_parameters(engine, layer)
        found = engine(x) - x
        assert error_percent(engine(x) - x, found) < 1, "Two calls give different results. Turn both dropouts off."
        assert error_percent(engine(x[1:]) - x[1:], found[1:]) < 3, (
            "A text's result depends on the others in its batch. Our tensors have the batch first, then the sequence."
        )
        assert error_percent(found, expected) < 3, (
            "The result differs from our layer's. Our qkv holds all queries, then all keys, then all values. "
            "Is each parameter in its own place?"
        )


def _layer(hidden: int, heads: int) -> Layer:
    """Its norms differ, and its attention is sharp, so that no mix-up can hide."""
    with torch.device("cuda"):
        layer = Layer(hidden, heads, default_attention, functional.linear).bfloat16()
    for norm in (layer.first_norm, layer.second_norm):
        nn.init.uniform_(norm.weight, 1, 3)
        nn.init.normal_(norm.bias, std=0.5)
    return layer


def _require_same_parameters(engine: nn.Module, layer: Layer) -> None:
    ours = set(layer.parameters())
    others = [name for name, each in engine.named_parameters() if each.numel() and each not in ours]
    assert not others, (
        f"These are not our layer's parameters: {', '.join(others)}. "
        "Assign each of ours, and do not copy it. Our products have no bias."
    )


@exercise
def in_fp8(wrap: Callable) -> None:
    import transformer_engine.pytorch as te
    from transformer_engine.pytorch.quantization import FP8GlobalStateManager as Manager

    for kind, expected in _RECIPES.items():
        linear = te.Linear(128, 256, bias=False, params_dtype=torch.bfloat16)
        recipes = []

        def note(*_: object, recipes: list = recipes) -> None:
            recipes.append(type(Manager.get_fp8_recipe()).__name__ if Manager.is_fp8_enabled() else None)

        linear.register_forward_pre_hook(note)
        x = torch.randn(256, 128, device="cuda", dtype=torch.bfloat16)
        forward = wrap(linear, kind)
        assert callable(forward), "Return a function of x."
        y = forward(x)
        assert not Manager.is_fp8_enabled(), "FP8 is still on after the call. Use a `with` block."
        assert recipes and all(recipes), "The module must run inside te.autocast, each time that it is called."
        assert set(recipes) == {expected}, f'For "{kind}" the recipe was {recipes[0]}, and should be {expected}.'
        assert isinstance(y, Tensor) and y.requires_grad, "Return the module's result, with its autograd graph."
