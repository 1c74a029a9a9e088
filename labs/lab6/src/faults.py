"""Deal each seat a slow trainer. Reading further spoils the challenge."""

import os
import random
import socket
from collections.abc import Iterable
from pathlib import Path

from labkit.claims import HEADLESS_VARIABLE

_DEALT = 4
_MODEL = "        self.forward = "
_END = "        self.optimizer.zero_grad()\n"
_FOR_ALL = {'torch.compile(model, disable=self.device == "cpu")': "model", "PARTS = 1": "PARTS = 4"}

# Each is a set of edits to baseline.py. None changes what is learned.
FAULTS = {
    "loader": {"self.tokens[start : start + window]": "[self.tokens[start + i] for i in range(window)]"},
    "head": {_MODEL: "        model.head = torch.autocast(self.device, enabled=False)(model.head)\n" + _MODEL},
    "optimiser": {"fused=True": "foreach=False"},
    "mask": {
        _MODEL: "        length = model.config.context\n"
        "        past = torch.ones(length, length, dtype=torch.bool, device=self.device).tril()\n"
        "        model.attention = lambda *qkv: nn.functional.scaled_dot_product_attention(*qkv, past)\n" + _MODEL
    },
    "recomputation": {
        "import numpy": "from functools import partial\n\nimport numpy",
        "Tensor, nn\n": "Tensor, nn\nfrom torch.utils.checkpoint import checkpoint\n",
        _MODEL: "        for block in model.blocks:\n"
        "            block.forward = partial(checkpoint, block.forward, use_reentrant=False)\n" + _MODEL,
    },
    "clipping": {
        "        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)\n": ""
        "        gradients = [each.grad for each in self.model.parameters()]\n"
        "        norm = sum(float(each.square().sum()) for each in gradients) ** 0.5\n"
        "        for each in gradients:\n"
        "            each.mul_(min(1.0, 1 / (norm + 1e-6)))\n"
    },
    "cache": {_END: _END + "        torch.cuda.empty_cache()\n"},
    "backup": {
        _END: _END + '        self.last = [each.data.to("cpu", copy=True) for each in self.model.parameters()]\n'
    },
}


def trainer_with(faults: Iterable[str]) -> str:
    source = Path(__file__).with_name("baseline.py").read_text()
    for edits in (_FOR_ALL, *(FAULTS[name] for name in faults)):
        for sound, slow in edits.items():
            if source.count(sound) != 1:
                raise ValueError(f"src/baseline.py has been changed: it should hold {sound.strip()!r} once")
            source = source.replace(sound, slow)
    return source


def faults_of(seat: str) -> list[str]:
    return random.Random(seat).sample(list(FAULTS), _DEALT)


def deal(path: str) -> None:
    """Write this seat's trainer, unless it is there already."""
    # No two seats share both a host and a folder. An unattended run always gets the same faults.
    seat = "unattended" if HEADLESS_VARIABLE in os.environ else f"{socket.gethostname()}:{Path.cwd()}"
    if Path(path).exists():
        print(f"{path} is kept as it is. To start again, delete it and run this cell.")
    else:
        Path(path).write_text(trainer_with(faults_of(seat)))
        print(f"Wrote {path}.")
