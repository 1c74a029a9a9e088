"""A unit of work: all that the runner knows of a notebook. A book and a plain folder each produce these."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.cells import Cell, Edition
from bootcamp_build.model.schema import Tier


@dataclass(frozen=True)
class FreshCopy:
    """The folder in which a notebook runs. All paths are relative to it.

    `lab` is the part that holds the notebook's own files. `files` are written, `copies` are taken from the disk,
    and `links` say where each leads. `data` has each data set's shared folder.
    Notebooks that run in order hand their copy on in the folder `handed_on`.
    """

    lab: str
    notebook: str
    files: Files = field(default_factory=dict)
    copies: Mapping[str, Path] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, Path] = field(default_factory=dict)
    handed_on: Path | None = None

    @property
    def working_folder(self) -> str:
        return posixpath.dirname(self.notebook)


@dataclass(frozen=True)
class Submission:
    """Marks a unit that holds other people's code. It runs in a sandbox, and goes on past a cell that fails.

    `key` tells it from other submissions. It must not see the `hidden` folders, and may read the `shared` ones.
    """

    key: str
    hidden: Sequence[str] = ()
    shared: Sequence[str] = ()


@dataclass(frozen=True)
class Unit:
    """`cells` are its code cells, and `digests` name and cover all in its source that could change the result."""

    id: str
    source: str
    cells: Sequence[Cell]
    copy: FreshCopy
    digests: Mapping[str, str]
    tiers: Sequence[Tier]
    timeout: float
    edition: Edition = "solutions"
    # Whether `--tier` chooses among its tiers.
    has_named_tiers: bool = True
    # Tiers that were guessed are preferences: none is a reduced one, and a GPU may stay unused.
    has_guessed_tiers: bool = False
    # Each parameter's default.
    params: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    seed: int = 0
    env: Mapping[str, str] = field(default_factory=dict)
    # Variables from the settings that reach the kernel from process to process, and are never written down.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The name of the software that it runs in.
    environment: str = "default"
    # Without one, the runner puts the kernel's Python on PATH.
    has_setup_cell: bool = True
    # The same lesson unsolved, if it has checks to prove.
    starter: "Unit | None" = None
    submission: Submission | None = None
    warnings: Sequence[str] = ()
    # What to add to the reason of a failure that has one of these words.
    advice: Mapping[str, str] = field(default_factory=dict)
    skip_reason: str = ""
    # Why it cannot be read.
    fault: Diagnostic | None = None
