"""Mask secrets in all that a command prints, whoever prints it."""

import io
import os
import sys
from typing import TextIO

from bootcamp_build.gate.secrets import Secrets, secrets_among


class _MaskedStream(io.TextIOWrapper):
    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        super().__init__(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)
        self._secrets = secrets

    def write(self, text: str) -> int:
        # click tries a stream with empty bytes, to learn whether it takes text.
        super().write(self._secrets.mask(text) if text else text)
        return len(text)


def mask_printed_secrets() -> None:
    secrets = Secrets(secrets_among(os.environ))
    sys.stdout = _MaskedStream(sys.stdout, secrets)
    sys.stderr = _MaskedStream(sys.stderr, secrets)
