"""The software that a lesson's kernel runs in, if that is not our own Python: another Python, or an image."""

from collections.abc import Sequence
from dataclasses import dataclass

from bootcamp_build.backends.engines import Image, Software


@dataclass(frozen=True)
class Python(Software):
    """`reference` is the interpreter's path."""

    reference: str

    @property
    def identity(self) -> str:
        return self.reference

    def python_command(self, arguments: Sequence[str]) -> list[str]:
        return [self.reference, *arguments]

    def __str__(self) -> str:
        return self.reference


Kernel = Python | Image
