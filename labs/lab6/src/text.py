"""The training text: the source of Python's own library, tokenised once into a memory-mapped file."""

import json
import re
import sysconfig
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

# A word or a run of symbols with the space before it, a short number, or a line's indentation.
_PIECE = re.compile(rb" ?[A-Za-z]+| ?[0-9]{1,3}| ?[^\sA-Za-z0-9]{1,4}|\n *|\s+")
# Some installations lack these, and the last two are tables rather than code.
_LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idlelib", "encodings", "pydoc_data"}
_BYTES_READ_FOR_EACH_TOKEN_ID = 400
_HELD_OUT_EVERY = 20


@dataclass(frozen=True)
class Text:
    """`held_out` comes from other files than `train`. `pieces` gives each token's text."""

    train: np.ndarray
    held_out: np.ndarray
    pieces: list[str]

    def decode(self, tokens: np.ndarray) -> list[str]:
        return [self.pieces[token] for token in tokens]


def load(vocabulary: int, folder: str | Path = "tokens") -> Text:
    """Map the text as tokens below `vocabulary`, which is from 256 to 65,536. The first call writes the files."""
    folder = Path(folder) / str(vocabulary)
    if not (folder / "pieces.json").exists():
        _tokenise(vocabulary, folder)
    train, held_out = (np.memmap(folder / f"{name}.bin", np.uint16, "r") for name in ("train", "held_out"))
    return Text(train, held_out, json.loads((folder / "pieces.json").read_text()))


def batch(tokens: np.ndarray, size: int, length: int, device: str, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Return random windows of the text, and the token that follows each of their tokens."""
    starts = np.random.default_rng(seed).integers(len(tokens) - length, size=size)
    rows = torch.from_numpy(tokens[starts[:, None] + np.arange(length + 1)].astype(np.int64)).to(device)
    return rows[:, :-1].contiguous(), rows[:, 1:].contiguous()


def _tokenise(vocabulary: int, folder: Path) -> None:
    """Give a token to each byte and to the commonest pieces. Any other piece is spelled in bytes."""
    parts: dict[str, list[bytes]] = {"train": [], "held_out": []}
    for index, source in enumerate(_sources(vocabulary * _BYTES_READ_FOR_EACH_TOKEN_ID)):
        parts["held_out" if index % _HELD_OUT_EVERY == 1 else "train"] += _PIECE.findall(source)
    common = [piece for piece, _ in Counter(parts["train"]).most_common() if len(piece) > 1]
    pieces = [bytes([byte]) for byte in range(256)] + common[: vocabulary - 256]
    ids = {piece: (index,) for index, piece in enumerate(pieces)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        np.array([token for piece in part for token in ids.get(piece, piece)], np.uint16).tofile(folder / f"{name}.bin")
    # Written last, since it says that the rest is whole.
    (folder / "pieces.json").write_text(json.dumps([piece.decode("latin-1") for piece in pieces]))


def _sources(most_bytes: int) -> list[bytes]:
    library, found = Path(sysconfig.get_path("stdlib")), []
    for top in sorted(each for each in library.iterdir() if each.name not in _LEFT_OUT):
        for path in sorted(top.rglob("*.py")) if top.is_dir() else [top]:
            if path.suffix == ".py" and most_bytes > 0 and not _LEFT_OUT & set(path.relative_to(library).parts):
                found.append(path.read_bytes())
                most_bytes -= len(found[-1])
    return found
