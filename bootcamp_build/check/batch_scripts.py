"""Find batch scripts that Slurm refuses, or reads only in part."""

import re
from collections.abc import Iterator

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder.tree import Tree
from bootcamp_build.model.cells import Cell

_OPTION = re.compile(r"#SBATCH\s")
_ENDINGS = (".sh", ".sbatch", ".slurm", ".bash", ".job", ".sub", ".sl", ".batch")


@rule({"late-sbatch": "warning", "dos-script": "warning"})
def find_misread_batch_scripts(tree: Tree) -> Iterator[Diagnostic]:
    for notebook in tree.notebooks:
        for each in (each for each in notebook.codes if each.writes):
            yield from _late_option(each.cell, each.cell.text.count("\n") - each.body.count("\n"))
    for path in tree.workspace.files:
        source = tree.source_of(path) if path.endswith(_ENDINGS) or "." not in path.rpartition("/")[2] else None
        text = (tree.text(path) or "") if source else ""
        if source and text.startswith("#!") and _OPTION.search(text):
            script = Cell("code", source, tuple(enumerate(text.split("\n"), 1)))
            yield from _late_option(script, 0)
            if b"\r\n" in tree.workspace.files[path]:
                yield script.finding("sbatch refuses a script with DOS line ends", "run dos2unix on it", "dos-script")


def _late_option(script: Cell, first: int) -> Iterator[Diagnostic]:
    has_command = False
    for index, (_, line) in enumerate(script.lines[first:], first):
        # What follows a here-document may be another script.
        if "<<" in line:
            return
        if has_command and _OPTION.match(line):
            problem = "sbatch reads no #SBATCH line below the first command"
            yield script.finding(problem, "move it up", "late-sbatch", index)
            return
        has_command |= bool(line.strip()) and not line.lstrip().startswith("#")
