"""IPython runs this in each new kernel, so that a check can tell that not even the set-up cell has run."""


def _watch_checks() -> None:
    import os
    import sys

    if "IPython" in sys.modules:
        sys.path.insert(0, os.path.normpath(os.path.join(os.environ["PYTHONSTARTUP"], "../../..")))
        try:
            from labkit._notebook import jupyter  # type: ignore[import-not-found]

            jupyter.watch_checks()
        finally:
            del sys.path[0]


_watch_checks()
del _watch_checks
