"""The course's text in Megatron's format, and batches from it."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from megatron.core.datasets.utils import Split
from torch import Tensor
from torch.utils.data import default_collate

from .. import text

PREFIX = "tokens/python"
# The text uses the tokens below this one, which marks the end of a document.
END = 4000
# All that GPTDataset asks of a tokeniser.
TOKENISER = SimpleNamespace(vocab_size=END + 1, eod=END, unique_identifiers={"end": END})

Batch = dict[str, Tensor]


def documents() -> list[np.ndarray]:
    """Cut the text wherever a line starts with `def` or `class`."""
    source = text.load(END)
    tokens = np.array(source.train)
    is_keyword = np.isin(tokens[1:], [source.pieces.index("def"), source.pieces.index("class")])
    follows_newline = tokens[:-1] == source.pieces.index("\n")
    return np.split(tokens, np.flatnonzero(is_keyword & follows_newline) + 1)


def write(documents: list[np.ndarray], prefix: str) -> None:
    shutil.rmtree(f"{prefix}.cache", ignore_errors=True)  # it describes the old files
    Path(prefix).parent.mkdir(exist_ok=True)
    builder = IndexedDatasetBuilder(f"{prefix}.bin", dtype=np.uint16)
    for document in documents:
        tokens = np.append(document, END)
        builder.add_document(tokens, [len(tokens)])
    builder.finalize(f"{prefix}.idx")


def samples(prefix: str, context: int, mask_ends: bool = False) -> GPTDataset:
    options = GPTDatasetConfig(
        blend=([prefix], None),  # a real job mixes several sources, by weight
        split="100,0,0",  # for training, validation and tests
        sequence_length=context,
        random_seed=0,
        path_to_cache=f"{prefix}.cache",
        tokenizer=TOKENISER,
        eod_mask_loss=mask_ends,
        reset_position_ids=False,
        reset_attention_mask=False,
        create_attention_mask=False,  # the model makes its own
    )
    stored = IndexedDataset(prefix)
    every_document = np.arange(len(stored), dtype=np.int32)
    return GPTDataset(stored, prefix, every_document, None, Split.train, options)


def micro_batches(dataset: GPTDataset, size: int, device: torch.device) -> Iterator[Batch]:
    """Go through the samples in order, since GPTDataset has already shuffled them."""
    for first in range(0, len(dataset) - size + 1, size):
        batch = default_collate([dataset[number] for number in range(first, first + size)])
        yield {name: each.to(device) for name, each in batch.items()}
