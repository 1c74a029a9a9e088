"""Answer many texts in one pass of the model, with no cache."""

import torch
from torch import Tensor

from .llama import Llama, causal


def next_tokens(model: Llama, texts: list[Tensor]) -> Tensor:
    """Return the likeliest next token of each text. A text is a vector of tokens, and their lengths differ."""
    ### BEGIN SOLUTION: join the texts into one flat list, and call the model once
    lengths = [len(text) for text in texts]
    positions = torch.cat([torch.arange(length) for length in lengths])
    last_rows = torch.tensor(lengths).cumsum(0) - 1

    def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        by_text = zip(queries.split(lengths), keys.split(lengths), values.split(lengths), strict=True)
        return torch.cat([causal(*own) for own in by_text])

    logits = model(torch.cat(texts), positions, attend, last_rows)
    return logits.argmax(dim=1)
    ### END SOLUTION
