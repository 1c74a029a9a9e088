"""Jupyter's server runs this as one of its configuration files."""

import os
import sys
from pathlib import Path
from typing import Any

_HERE = Path(__file__).absolute().parent
# Only for a moment, or a file of the attendee's could hide one of Jupyter's modules.
sys.path.insert(0, str(_HERE.parents[1]))
try:
    __import__("labkit")
finally:
    del sys.path[0]

c: Any = globals()["get_config"]()
c.ServerApp.contents_manager_class = "labkit.server.contents.MergingContentsManager"
c.ServerApp.jpserver_extensions.update({"labkit.server.live": True, "labkit.server.remote": True})
for app in (c.LabApp, c.JupyterNotebookApp):
    app.extra_labextensions_path.append(str(_HERE / "extensions"))
c.LabApp.default_url = "/lab/tree/start_here.ipynb"
# jupyter-collaboration loads a corrected file over what is being typed.
c.YDocExtension.disable_rtc = True
os.environ.setdefault("PYTHONSTARTUP", str(_HERE / "kernel_startup.py"))
