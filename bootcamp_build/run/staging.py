"""Fill a job's folder with the fresh copy and the worker's request. Every runner does it this way."""

import json
import logging
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bootcamp_build.book.folder import FolderLesson
from bootcamp_build.book.notebook import notebook_of
from bootcamp_build.book.sources import KEEP_FILE
from bootcamp_build.labkit.claims import HEADLESS_VARIABLE, TIER_VARIABLE
from bootcamp_build.labkit.data import link
from bootcamp_build.labkit.files import write_tree
from bootcamp_build.labkit.lesson import PARAMS_VARIABLE
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.worker import protocol
from bootcamp_build.util import installation

# Its argument is the job's folder.
WORKER = installation.module("bootcamp_build.run.worker")


def stage(job: Job, folder: Path, env: Mapping[str, str], **placement: Any) -> None:
    """Write the folder. `env` is added to the job's own variables, and `placement` sets fields of the request."""
    lesson = job.plan.lesson
    write_tree(folder, {f"{protocol.WORKSPACE}/{path}": data for path, data in job.files.items()})
    if isinstance(lesson, FolderLesson):
        _copy(lesson, folder / protocol.WORKSPACE)
    (folder / protocol.WORKSPACE / lesson.folder).mkdir(parents=True, exist_ok=True)
    for name, shared in job.data.items():
        for inside in (folder / protocol.WORKSPACE, folder / protocol.WORKSPACE / lesson.lab_id):
            link(inside, name, shared)
    ours = {
        TIER_VARIABLE: job.tier.name,
        PARAMS_VARIABLE: json.dumps(job.plan.params),
        HEADLESS_VARIABLE: "1",
        # The kernel offers this as `__session__`, as it does in JupyterLab.
        "JPY_SESSION_NAME": str(folder / protocol.WORKSPACE / lesson.path),
        "PYTHONHASHSEED": str(job.seed),
        # The indices that we and Slurm give are nvidia-smi's, which CUDA uses only in this order.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    # A CPU tier must not disturb another lesson's timings.
    if not job.tier.needs.gpus:
        ours["CUDA_VISIBLE_DEVICES"] = ""
    prefix = f"{lesson.lab_id}/"
    request = protocol.Request(
        notebook=notebook_of(job.cells),
        lab=lesson.lab_id,
        working_folder=lesson.folder,
        timeout=lesson.front.timeout,
        env={**job.env, **env, **ours},
        shipped=[
            path.removeprefix(prefix) for path in job.files if path.startswith(prefix) and not path.endswith(KEEP_FILE)
        ],
        secrets=list(job.secrets),
        keep_going=job.edition == "attendee",
        outputs=list(job.outputs),
        data=list(map(str, job.data.values())),
        debug=logging.getLogger(__name__).isEnabledFor(logging.DEBUG),
        **placement,
    )
    if (image := job.host.image) and image.engine:
        request.container = {"engine": image.engine, "image": image.reference, "name": f"bootcamp-{uuid.uuid4().hex}"}
    elif isinstance(lesson, FolderLesson):
        request.python = image.reference if image else sys.executable
    request.write(folder)


def _copy(lesson: FolderLesson, workspace: Path) -> None:
    for name, destination in lesson.links.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).symlink_to(workspace / destination)
    for name, source in lesson.copies.items():
        (target := workspace / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            target.mkdir(exist_ok=True)
        elif source.is_file() and os.access(source, os.R_OK):
            shutil.copy2(source, target)
            target.chmod(target.stat().st_mode | stat.S_IWUSR)


def cell_reached(job: Job, folder: Path) -> str:
    index = protocol.read_progress(folder)
    return "" if index is None else f"cell {index + 1} of {len(job.cells)}"
