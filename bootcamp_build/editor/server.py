"""Start the editor's JupyterLab."""

import json
import os
import secrets
import sys
from collections.abc import Callable
from urllib.parse import quote

from bootcamp_build.editor import LESSON_VARIABLE, ROOT_VARIABLE
from bootcamp_build.labkit._system.files import write_atomically
from bootcamp_build.model.book import Book, Lesson


def serve(
    book: Book, lesson: Lesson, port: int | None, prepare: Callable[[], None], note: Callable[[str], None]
) -> None:
    """Serve the book's folder on loopback, until interrupted. Each kernel starts by calling `prepare`."""
    from jupyterlab.labapp import LabApp

    own = book.build_dir / ".state" / "edit"
    token = secrets.token_hex(24)
    variables = {
        **book.variables_of(book.lab_of(lesson)),
        ROOT_VARIABLE: str(book.root),
        LESSON_VARIABLE: lesson.id,
    }
    call = f"__import__('importlib').import_module('{prepare.__module__}').{prepare.__name__}()"
    command = [
        sys.executable,
        "-m",
        "ipykernel_launcher",
        "-f",
        "{connection_file}",
        f"--IPKernelApp.exec_lines={call}",
    ]
    kernel = {"argv": command, "display_name": "Python 3 (ipykernel)", "language": "python"}
    write_atomically(own / "kernels/python3/kernel.json", json.dumps(kernel).encode())
    os.environ.update(variables, JUPYTER_PATH=os.pathsep.join(filter(None, [str(own), os.environ.get("JUPYTER_PATH")])))
    page = f"lab/tree/{quote(lesson.source)}{'.ipynb' if lesson.source.endswith('.md') else ''}"
    settings = {
        "IdentityProvider.token": token,
        "ServerApp.root_dir": book.root,
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": 8888 if port is None else port,
        "ServerApp.port_retries": 50 if port is None else 0,
        "ServerApp.base_url": "/",
        "ServerApp.allow_root": True,
        "ServerApp.answer_yes": True,
        "ServerApp.log_level": "ERROR",
        "ServerApp.open_browser": False,
        "ServerApp.contents_manager_class": "bootcamp_build.editor.contents.SourceContents",
        "FileCheckpoints.checkpoint_dir": own / "checkpoints",
        "LanguageServerManager.autodetect": False,
        "LabApp.log_level": "ERROR",
        "LabApp.extension_manager": "readonly",
        "LabApp.open_browser": False,
        "LabApp.default_url": f"/{page}",
    }
    server = LabApp.initialize_server([f"--{name}={value}" for name, value in settings.items()])
    server.no_browser_open_file = True
    server.io_loop.add_callback(
        lambda: note(f"Open http://127.0.0.1:{server.port}/{page}?token={token} (Ctrl-C stops it)")
    )
    server.start()
