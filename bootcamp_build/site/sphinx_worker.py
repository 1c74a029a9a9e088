"""The program that `sphinx_process` starts. It reads a request on each line, and answers on one."""

import errno
import importlib
import io
import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from bootcamp_build import installation
from bootcamp_build.backends import processes

_SLOW_TO_IMPORT = (
    "jupyter_book.sphinx", "myst_nb.sphinx_ext", "sphinx_book_theme", "sphinx_design.extension",
    "sphinx_external_toc.events", "bootcamp_build.site.sphinx_extension",
)  # fmt: skip


def build(source: str, output: str, only: Sequence[str]) -> dict[str, object]:
    """Build these documents again, or all. Return the log, and any `errno` of the disk or `failure` in a `document`."""
    from jupyter_book.sphinx import build_sphinx

    from bootcamp_build.site.sphinx_extension import in_hand, outdated

    in_hand.clear()
    outdated[:] = [path.rpartition(".")[0] for path in only]
    with redirect_stdout(io.StringIO()) as log, redirect_stderr(log):
        failure = build_sphinx(
            Path(source),
            Path(output),
            filenames=[f"{source}/{path}" for path in only],
            noconfig=True,
            path_config=f"{source}/_config.yml",
            confoverrides={"external_toc_path": f"{source}/_toc.yml", "latex_individualpages": False},
            quiet=True,
        )
    # Sphinx wraps some errors of the disk in its own, and only warns of others, which leaves pages cut short.
    numbers = [each for each in (errno.ENOSPC, errno.EDQUOT) if f"[Errno {each}]" in f"{failure} {log.getvalue()}"]
    cause = getattr(failure, "orig_exc", None) or failure
    return {
        "log": log.getvalue(),
        "errno": failure.errno if isinstance(failure, OSError) else max(numbers, default=None),
        "failure": f"{type(cause).__name__}: {cause}".rstrip(": ") if failure else "",
        "document": f"{in_hand[-1]}.ipynb" if in_hand else "",
    }


def _get_ready() -> None:
    """Load what every build needs, while the book is still being read."""
    from nbformat.validator import get_validator
    from pygments.lexers import get_lexer_by_name
    from sphinx.application import builtin_extensions

    for name in (*_SLOW_TO_IMPORT, *builtin_extensions):
        importlib.import_module(name)
    get_validator(version=4, version_minor=5)
    get_lexer_by_name("ipython3")


def main() -> None:
    processes.signal_when_parent_ends(signal.SIGKILL)
    installation.skip_unused_imports()
    # So that nothing else can write among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _get_ready()
    for line in sys.stdin:
        print(json.dumps(build(**json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
