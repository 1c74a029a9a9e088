"""Short trials of a trainer, for the faults that are too small to show in a run's loss."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch.nn.functional import cosine_similarity

from . import gpt

_LEARNING_RATE = 3e-4
# A trainer in FP8 may need the first steps to find its scales.
_STEPS = 3
# Every norm takes a constant away again, so adding one to the positions does not change what is learned.
_SHIFT = 100.0


def require_whole_batches(entry: Callable, baseline: Callable, config: gpt.Config, device: str, batch: int) -> None:
    found, expected = (_last_changes(each, config, device, batch) for each in (entry, baseline))
    missed = int((cosine_similarity(found["windows"], expected["windows"]) < 0.5).sum())
    assert not missed, f"No score: a step learned nothing from {missed} of its {batch} windows. Use every start."
    missed = int((found["positions"].norm(dim=1) < 0.5 * expected["positions"].norm(dim=1)).sum())
    assert not missed, f"No score: a step learned nothing from {missed} tokens of each window. Use its whole length."


def require_same_decay(entry: Callable, baseline: Callable, config: gpt.Config, device: str, batch: int) -> None:
    found, expected = (_weight_decay(each, config, device, batch) for each in (entry, baseline))
    assert abs(found - expected) < 0.02, (
        f"No score: the weight decay is about {abs(found):.2f}, and the baseline's is {expected:.2f}."
    )


def require_clipping(entry: Callable, baseline: Callable, config: gpt.Config, device: str, batch: int) -> None:
    found, expected = (_faint_change(each, config, device, batch) for each in (entry, baseline))
    assert found < 2 * expected, "No score: the gradients are not clipped. Clip their norm to 1 before each update."


def _marked_text(config: gpt.Config, batch: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a text, and each step's starts in it. Every second token of window N is N, which no other window has."""
    windows = _STEPS * batch
    length = config.context + 1
    text = np.random.default_rng(0).integers(windows, config.vocabulary, (windows, length), dtype=np.uint16)
    text[:, 1::2] = np.arange(windows)[:, None]
    return text.ravel(), np.arange(windows).reshape(_STEPS, batch) * length


def _last_changes(make_trainer: Callable, config: gpt.Config, device: str, batch: int) -> dict[str, Tensor]:
    """Return what the last step adds to the embedding of each window's own token, and to that of each position."""
    text, starts = _marked_text(config, batch)
    model = gpt.build(config, device)
    trainer = make_trainer(model, text)
    for each in starts:
        before = _embeddings(model)
        trainer.step(each, _LEARNING_RATE)
    tokens, positions = (new - old for new, old in zip(_embeddings(model), before, strict=True))
    return {"windows": tokens[starts.size - batch : starts.size], "positions": positions}


def _weight_decay(make_trainer: Callable, config: gpt.Config, device: str, batch: int) -> float:
    """Weights this large lose far more to the decay than their gradients can move them."""
    text, starts = _marked_text(config, batch)
    model = gpt.build(config, device)
    model.positions.weight.detach().add_(_SHIFT)
    _, before = _embeddings(model)
    make_trainer(model, text).step(starts[0], _LEARNING_RATE)
    _, after = _embeddings(model)
    return float((before - after).mean()) / (_LEARNING_RATE * _SHIFT)


def _faint_change(make_trainer: Callable, config: gpt.Config, device: str, batch: int) -> float:
    """Return how far a bias moves when the whole gradient is large, but its own is far below AdamW's epsilon.

    Only there does AdamW's step grow with the gradient, so that clipping shows.
    """
    text, starts = _marked_text(config, batch)
    text = np.resize(text[:2], text.size)  # with two tokens in turn, the gradients of all positions add up
    model = gpt.build(config, device)
    model.blocks[0].down.weight.detach().mul_(1e-8)
    trainer = make_trainer(model, text)
    for each in starts[:-1]:
        trainer.step(each, 0.0)
    trainer.step(starts[-1], _LEARNING_RATE)
    return float(model.state_dict()["blocks.0.up.bias"].norm())  # it starts at zero


def _embeddings(model: gpt.GPT) -> tuple[Tensor, Tensor]:
    weights = model.state_dict()
    return weights["tokens.weight"].clone(), weights["positions.weight"].clone()
