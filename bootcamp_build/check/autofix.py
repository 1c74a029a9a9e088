"""`--fix`: apply the edits that are certain, and leave the rest of each file byte for byte."""

import difflib
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.labkit._system.files import replacing


def autofix(root: Path, findings: Sequence[Diagnostic]) -> str:
    """Apply the findings' edits to the files under `root`, and return the unified diff."""
    diff: list[str] = []
    for file in dict.fromkeys(finding.file for finding in findings if finding.replacement):
        path = root / file
        if not path.is_file() or path.is_symlink():
            continue
        before = path.read_bytes().splitlines(keepends=True)
        after = list(before)
        for finding in (
            each for each in findings if each.file == file and each.replacement and each.line <= len(after)
        ):
            line = after[finding.line - 1]
            # A line that holds a whole notebook may hold the same text in a code cell too.
            if not (file.lower().endswith(".ipynb") and b'"cell_type"' in line):
                old, new = next((pair for pair in _encode_edit(finding) if pair[0] in line), (b"", b""))
                after[finding.line - 1] = line.replace(old, new) if old else line
        if after != before:
            with replacing(path) as partial:
                partial.write_bytes(b"".join(after))
                shutil.copymode(path, partial)
            texts = ([line.decode(errors="replace").rstrip("\r\n") for line in lines] for lines in (before, after))
            diff += difflib.unified_diff(next(texts), next(texts), f"a/{file}", f"b/{file}", n=0, lineterm="")
    return "\n".join(diff)


def _encode_edit(finding: Diagnostic) -> Iterator[tuple[bytes, bytes]]:
    assert finding.replacement
    for is_ascii in (False, True):
        is_json = finding.file.lower().endswith(".ipynb")
        old, new = (json.dumps(text, ensure_ascii=is_ascii)[1:-1] if is_json else text for text in finding.replacement)
        yield old.encode(errors="replace"), new.encode(errors="replace")
