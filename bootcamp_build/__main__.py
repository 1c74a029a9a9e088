"""The `bootcamp` program. What is tuned here affects the whole process, so the Python API leaves it alone."""

import gc
import sys

from bootcamp_build import cli
from bootcamp_build.cli.masking import mask_printed_secrets


def main() -> None:
    # If JupyterLab has installed this, importing nbformat spends seconds on a grammar that no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # A book is many small objects that stay in use, and looking among them for garbage takes a fifth of the time.
    gc.set_threshold(100_000)
    mask_printed_secrets()
    try:
        cli.main(prog_name="bootcamp")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
