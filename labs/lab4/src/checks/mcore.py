"""The checks of the lesson on Megatron. Each runs in the notebook, and needs no GPU."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from math import isclose
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import gpt
from ..job import TINY, random_batch
from ..mcore import data, model
from .common import ROUNDING, error, gradient

_LENGTHS = (5, 30, 2, 1, 7, 16, 3, 41, 7, 12, 1, 9)
_CPU = torch.device("cpu")


class _Watched:
    """Stands in for an IndexedDataset, and notes which documents are read."""

    def __init__(self, stored: data.IndexedDataset) -> None:
        self._stored = stored
        self.sequence_lengths = np.array(stored.sequence_lengths)
        self.read: set[int] = set()

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, document: int) -> np.ndarray:
        tokens = np.array(self._stored[document])
        self.read.add(int(document))
        return tokens

    def get(self, idx: int, offset: int = 0, length: int | None = None) -> np.ndarray:
        return self[idx][offset:][:length]


def sample(answer: Callable) -> None:
    # No token occurs twice, so a token says where it came from.
    documents = np.split(np.arange(sum(_LENGTHS)), np.cumsum(_LENGTHS)[:-1])
    with tempfile.TemporaryDirectory() as folder:
        data.write(documents, f"{folder}/check")
        for context in (8, 5, 23):
            dataset = data.samples(f"{folder}/check", context)
            for number, position in enumerate(np.argsort(dataset.shuffle_index)):
                _one_sample(answer, dataset, context, number, dataset[position])
    print("Correct.")


def _one_sample(answer: Callable, dataset: data.GPTDataset, context: int, number: int, wanted: data.Batch) -> None:
    stored = _Watched(dataset.dataset)
    found = answer(stored, np.array(dataset.document_index), context, number)
    assert found is not None, "Return the sample's tokens."
    found = [int(token) for token in found]
    tokens = [*wanted["tokens"].tolist(), wanted["labels"][-1].item()]
    where = f"Sample {number}, with a context of {context},"
    assert found != tokens[:-1], f"{where} lacks its last label. A sample has context + 1 tokens."
    if found[:1] != tokens[:1]:
        assert number > 0, f"{where} must start with the first document of `order`."
        assert found[:1] != tokens[1:2], f"{where} starts one token late. Neighbouring samples share a token."
    assert len(found) >= len(tokens), f"{where} is too short. It may go on through several documents."
    assert found == tokens, f"{where} is {tokens}, but you gave {found}."
    # One more on each side does no harm.
    most = tokens[:-1].count(data.END) + 3
    assert len(stored.read) <= most, "Read only the sample's own documents. `sequence_lengths` says where they are."


@cache
def _megatrons_count(config: gpt.Config, t: int, p: int, stage: int) -> int:
    return sum(shape.numel() for shape in model.shapes_on(stage * t, config, t, p).values())


def weights(answer: Callable) -> None:
    config = gpt.Config(vocabulary=600, context=40, layers=4, heads=6, width=48)

    def compare(t: int, p: int, stage: int, advice: str, config: gpt.Config = config) -> None:
        with patch.object(model, "build", side_effect=AssertionError("Work it out, without Megatron's model.")):
            found = answer(config, t, p, stage)
        wanted = _megatrons_count(config, t, p, stage)
        assert found is not None, "Return a number."
        assert found == wanted, f"With t={t} and p={p}, stage {stage} of {config} holds {wanted}, not {found}. {advice}"

    compare(1, 4, 1, "A middle stage has only blocks. Each has four matrices, their biases and two norms.")
    compare(2, 4, 2, "Every rank holds the norms whole, and also the biases that are added after an all-reduce.")
    compare(1, 2, 0, "The first stage also embeds the tokens and their positions.")
    compare(1, 2, 1, "The last stage has the final norm, and its own copy of the tokens' embedding.")
    compare(1, 1, 0, "A single stage has the positions and the final norm, but the tokens' embedding only once.")
    compare(3, 2, 0, "The tokens' embedding is split, and the positions' is not.")
    other = replace(config, vocabulary=1000, context=24, layers=3, heads=4, width=64)
    compare(4, 3, 2, "The head's matrix is split, and the final norm is not.", other)
    compare(2, 1, 0, "A single stage holds its share of the tokens' embedding only once.", other)
    print("Correct.")


class _Stage(nn.Module):
    """Our GPT, called as a GPTModel is, since that one computes only on a GPU."""

    def __init__(self, is_last: bool) -> None:
        super().__init__()
        self.whole = gpt.build(TINY, "cpu")
        self.is_last = is_last
        self.output: Tensor | None = None

    def forward(
        self,
        input_ids: Tensor,
        position_ids: Tensor,
        attention_mask: Tensor | None,
        *,
        labels: Tensor | None = None,
        **_: Any,
    ) -> Tensor:
        assert labels is not None, "Give the model the labels. Without them it returns only this rank's logits."
        assert (position_ids == torch.arange(TINY.context)).all(), "The model's second argument is the positions."
        assert attention_mask is None, "Leave the attention mask as None. The loss mask is for the loss function."
        hidden = self.whole.hidden(input_ids)
        if self.is_last:
            self.output = functional.cross_entropy(self.whole.head(hidden).transpose(1, 2), labels, reduction="none")
        else:
            self.output = hidden.transpose(0, 1)
        return self.output


def _masked_batches() -> list[data.Batch]:
    """Make micro-batches in which very different numbers of tokens count, and in one of them none."""
    batches = []
    for seed, share in enumerate((0.9, 0.2, 0.0, 0.6)):
        tokens, labels = random_batch(TINY, 2, _CPU, seed)
        mask = torch.rand(tokens.shape, generator=torch.Generator().manual_seed(seed)) < share
        positions = torch.arange(TINY.context).expand_as(tokens)
        batches.append({"tokens": tokens, "labels": labels, "position_ids": positions, "loss_mask": mask.float()})
    return batches


def _forward(answer: Callable, batches: Iterator[data.Batch], stage: _Stage) -> tuple[Tensor, Callable]:
    result = answer(batches, stage)
    assert isinstance(result, tuple | list) and len(result) == 2, "Return the model's output and a function."
    output, loss_function = result
    assert callable(loss_function), "Return the loss function itself. Megatron calls it, on the last stage only."
    assert stage.output is not None, "Call the model."
    is_unchanged = output.shape == stage.output.shape and torch.equal(output, stage.output)
    assert is_unchanged, "Return the model's output as it is. On most stages it holds activations, not losses."
    return output, loss_function


def _loss_and_count(result: tuple, losses: Tensor, mask: Tensor) -> tuple[Tensor, Tensor | int]:
    assert isinstance(result, tuple | list) and len(result) == 3, "The loss function returns three values."
    loss, count, logged = result
    wanted = (losses * mask).sum().item()
    assert isinstance(loss, Tensor) and loss.requires_grad, "Megatron goes backward from the loss, so keep its graph."
    assert loss.numel() == 1, "Add the losses up into one number."
    assert not isclose(loss.item(), losses.sum().item(), rel_tol=ROUNDING), "Leave out the tokens whose mask is 0."
    assert isclose(loss.item(), wanted, rel_tol=ROUNDING), "Return the sum of the losses that count. Megatron divides."
    as_tensor = torch.as_tensor(count)
    assert as_tensor.ndim == 0 and not as_tensor.is_floating_point(), "The count must be one number of an integer type."
    assert count == mask.sum(), "Count only the tokens whose mask is 1."
    assert isinstance(logged, dict) and {"loss", "tokens"} <= set(logged), 'The report needs "loss" and "tokens".'
    assert not torch.as_tensor(logged["loss"]).requires_grad, (
        "Keep the graph out of the report: use item() or detach()."
    )
    assert isclose(logged["loss"], wanted, rel_tol=ROUNDING), "Report the same sum that you return."
    assert logged["tokens"] == count, "Report the same count that you return."
    return loss, count


def forward_step(answer: Callable) -> None:
    batches = _masked_batches()
    remaining = iter(_masked_batches())
    _forward(answer, remaining, _Stage(is_last=False))
    assert len(list(remaining)) == len(batches) - 1, "Take one micro-batch in each call."

    # As Megatron does: add up the gradients and the counts, and divide at the end.
    stage = _Stage(is_last=True)
    remaining = iter(_masked_batches())
    tokens = 0
    for batch in batches:
        output, loss_function = _forward(answer, remaining, stage)
        losses = output.detach().clone()
        loss, count = _loss_and_count(loss_function(output), losses, batch["loss_mask"])
        loss.backward()
        tokens += count

    whole = gpt.build(TINY, "cpu")
    joined = {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
    whole(joined["tokens"], joined["labels"].masked_fill(joined["loss_mask"] == 0, -100)).backward()
    assert error(gradient(stage) / tokens, gradient(whole)) < ROUNDING, "The loss is right, but its gradient is not."
    print("Correct.")
