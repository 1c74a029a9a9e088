"""Python runs this at start-up in each child of a lesson, since `labkit.start` puts its folder on PYTHONPATH."""

import os
import sys


def _end_as_sigpipe(kind: "type[BaseException]", error: BaseException, trace: object) -> None:
    """In `python x.py | head`, end as other programs do, so that the runner can tell it from a crash."""
    if issubclass(kind, BrokenPipeError):
        import select

        poll = select.poll()
        poll.register(1, select.POLLERR)
        if poll.poll(0):
            os._exit(141)
    sys.__excepthook__(kind, error, trace)  # type: ignore[arg-type]


def _report_rank_errors() -> None:
    """Print an uncaught error in one write too, so that `rank_errors.py` gets it whole among the other ranks' lines."""
    usual = sys.excepthook

    def report(kind: "type[BaseException]", error: BaseException, trace: object) -> None:
        import json
        import traceback

        text = "".join(traceback.format_exception(kind, error, error.__traceback__, limit=-12))
        # A pipe takes 4,096 bytes in one piece.
        while len(line := json.dumps([os.environ["RANK"], text])) > 4000:
            text = f"{text[: len(text) * 4 // 9]}\n...\n{text[-len(text) * 4 // 9 :]}"
        os.write(2, f"labkit: rank error {line}\n".encode())
        usual(kind, error, trace)  # type: ignore[arg-type]

    sys.excepthook = report


def _start() -> None:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    def run(name: str, folders: "list[str]") -> object:
        spec = PathFinder.find_spec(name, folders)
        if spec is None or spec.loader is None:
            return None
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    here = os.path.dirname(os.path.abspath(__file__))
    # The Python inside Nsight Compute has only a part of the standard library.
    if "LABKIT_SEED" in os.environ and sys.version_info >= (3, 7) and PathFinder.find_spec("__future__"):
        run("cpus", [os.path.join(os.path.dirname(here), "_system")]).follow_limit()  # type: ignore[attr-defined]
        run("seeds", [os.path.dirname(here)]).seed_everything(int(os.environ["LABKIT_SEED"]))  # type: ignore[attr-defined]
    if "LABKIT_HEADLESS" in os.environ:
        sys.excepthook = _end_as_sigpipe
    if "LABKIT_RANK_ERRORS" in os.environ and "RANK" in os.environ:
        _report_rank_errors()
    # This file hides any sitecustomize that the machine has, so run that too.
    folders = [os.path.abspath(folder) for folder in sys.path]
    run("sitecustomize", [folder for folder in folders if not folder.endswith(os.path.join("labkit", "startup"))])


_start()
