"""What Megatron must agree with: our own GPT, trained whole in one process."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .. import gpt
from .data import Batch

# For each of Megatron's layers in a block: our name, and the axis of its weight that tensor parallelism splits.
_IN_A_BLOCK = {
    "input_layernorm": ("attention_norm", None),
    "self_attention.linear_qkv": ("qkv", 0),
    "self_attention.linear_proj": ("out", 1),
    "pre_mlp_layernorm": ("mlp_norm", None),
    "mlp.linear_fc1": ("up", 0),
    "mlp.linear_fc2": ("down", 1),
}
_ELSEWHERE = {
    "embedding.word_embeddings": ("tokens", 0),
    "embedding.position_embeddings": ("positions", None),
    "decoder.final_layernorm": ("norm", None),
    "output_layer": ("tokens", 0),
}
_NOT_COUNTED = -100  # cross_entropy skips this label


def part_of(ours: dict[str, Tensor], name: str, heads: int, first_block: int, place: int, t: int) -> Tensor:
    """Cut Megatron's tensor `name` out of our model's tensors, for the rank at `place` in a group of `t`."""
    layer, kind = name.rsplit(".", 1)
    if layer in _ELSEWHERE:
        source, axis = _ELSEWHERE[layer]
    else:
        number, layer = layer.removeprefix("decoder.layers.").split(".", 1)
        source, axis = _IN_A_BLOCK[layer]
        source = f"blocks.{first_block + int(number)}.{source}"
    whole = ours[f"{source}.{kind}"].detach()
    if source.endswith("qkv"):
        # We keep all the queries first. Megatron keeps each head's query, key and value together.
        whole = whole.unflatten(0, (3, heads, -1)).transpose(0, 1).flatten(0, 2)
    is_split = axis is not None and axis < whole.ndim
    return whole.chunk(t, axis)[place] if is_split else whole


def backward(model: gpt.GPT, batches: Iterator[Batch], micro_batches: int) -> float:
    """Leave the gradient of the next batch in the model, and return the mean loss of the tokens that count."""
    model.zero_grad()
    batch = [next(batches) for _ in range(micro_batches)]
    tokens = sum(each["loss_mask"].sum() for each in batch)
    mean = 0.0
    for each in batch:
        labels = torch.where(each["loss_mask"] > 0, each["labels"], _NOT_COUNTED)
        loss = model(each["tokens"], labels) * each["loss_mask"].sum() / tokens
        loss.backward()
        mean += loss.item()
    return mean
