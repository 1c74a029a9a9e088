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

from bootcamp_build import installation
from bootcamp_build.backends import sandbox
from bootcamp_build.formats.names import KEEP_FILE
from bootcamp_build.labkit._system.files import remove_tree, write_tree
from bootcamp_build.labkit._system.layout import link_data
from bootcamp_build.labkit.claims import HEADLESS_VARIABLE, TIER_VARIABLE
from bootcamp_build.labkit.lesson import PARAMS_VARIABLE
from bootcamp_build.model.notebook import notebook_of
from bootcamp_build.model.unit import FreshCopy
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.worker import protocol

# Its argument is the job's folder.
WORKER = installation.module("bootcamp_build.run.worker")


def stage(job: Job, folder: Path, env: Mapping[str, str], **placement: Any) -> None:
    """Write the folder. `env` is added to the job's own variables, and `placement` sets fields of the request."""
    copy = job.unit.copy
    write_tree(folder, {f"{protocol.WORKSPACE}/{path}": data for path, data in copy.files.items()})
    if copy.handed_on and copy.handed_on.exists():
        shutil.copytree(copy.handed_on, folder / protocol.WORKSPACE, symlinks=True, dirs_exist_ok=True)
    else:
        _copy(copy, folder / protocol.WORKSPACE)
    (folder / protocol.WORKSPACE / copy.working_folder).mkdir(parents=True, exist_ok=True)
    for name, shared in copy.data.items():
        for inside in (folder / protocol.WORKSPACE, folder / protocol.WORKSPACE / copy.lab):
            link_data(inside, name, shared)
    ours = {
        TIER_VARIABLE: job.tier.name,
        PARAMS_VARIABLE: json.dumps(job.plan.params),
        HEADLESS_VARIABLE: "1",
        # The kernel offers this as `__session__`, as it does in JupyterLab.
        "JPY_SESSION_NAME": str(folder / protocol.WORKSPACE / copy.notebook),
        "PYTHONHASHSEED": str(job.unit.seed),
        # The indices that we and Slurm give are nvidia-smi's, which CUDA uses only in this order.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    # A CPU tier must not disturb another lesson's timings.
    if not job.tier.needs.gpus:
        ours["CUDA_VISIBLE_DEVICES"] = ""
    prefix = f"{copy.lab}/"
    request = protocol.Request(
        notebook=notebook_of(job.cells),
        lab=copy.lab,
        working_folder=copy.working_folder,
        timeout=job.unit.timeout,
        env={**job.env, **env, **ours},
        shipped=[
            path.removeprefix(prefix) for path in copy.files if path.startswith(prefix) and not path.endswith(KEEP_FILE)
        ],
        secrets=list(job.secrets),
        keep_going=job.is_starter or bool(job.unit.submission),
        outputs=list(job.outputs),
        data=list(map(str, copy.data.values())),
        debug=logging.getLogger(__name__).isEnabledFor(logging.DEBUG),
        **placement,
    )
    image = job.host.image
    submission = job.unit.submission
    if submission:
        request.hidden = list(submission.hidden)
        request.data += submission.shared
    if image or submission:
        engine, reference = (image.engine, image.reference) if image else (sandbox.NAME, "")
        request.container = {"engine": engine, "image": reference, "name": f"bootcamp-{uuid.uuid4().hex}"}
    elif not job.unit.has_setup_cell:
        request.python = job.host.kernel.reference if job.host.kernel else sys.executable
    request.write(folder)


def hand_on(job: Job, folder: Path) -> None:
    """Keep what a job has left in its copy, for the next notebook."""
    kept = job.unit.copy.handed_on
    if kept:
        remove_tree(kept)
        (folder / protocol.WORKSPACE).rename(kept)


def _copy(copy: FreshCopy, workspace: Path) -> None:
    for name, destination in copy.links.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).symlink_to(workspace / destination)
    for name, source in copy.copies.items():
        target = workspace / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            target.mkdir(exist_ok=True)
        elif source.is_file() and os.access(source, os.R_OK):
            shutil.copy2(source, target)
            target.chmod(target.stat().st_mode | stat.S_IWUSR)


def cell_reached(job: Job, folder: Path) -> str:
    index = protocol.read_progress(folder)
    return "" if index is None else f"cell {index + 1} of {len(job.cells)}"
