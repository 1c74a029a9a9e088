"""Stands in for the GitHub actions that need GitHub. Its arguments are the action, and the folder of the service."""

import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

action, service = sys.argv[1], Path(sys.argv[2])
given = json.loads(os.environ["INPUTS"])
# A run keeps the artifacts of all its attempts.
artifacts = service / "artifacts"

if action == "setup-python":
    folder = tempfile.mkdtemp(dir=service)
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    Path(os.environ["GITHUB_PATH"]).write_text(f"{folder}/bin\n")
elif action in ("upload-artifact", "upload-pages-artifact"):
    name = given["name"] or "github-pages"
    if given["overwrite"]:
        shutil.rmtree(artifacts / name, ignore_errors=True)
    (artifacts / name).mkdir(exist_ok=True)
    target = Path(tempfile.mkdtemp(dir=artifacts / name))
    patterns = given["path"].split()
    top = os.path.commonpath([each.partition("*")[0] for each in patterns])
    for found in (Path(path) for each in patterns for path in glob.glob(each, recursive=True)):
        copy = target / found.relative_to(top)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(found, copy, dirs_exist_ok=True) if found.is_dir() else shutil.copy(found, copy)
elif action == "download-artifact":
    found = sorted(artifacts.glob(f"{given['name'] or given['pattern']}/*"))
    if given["name"] and not found:
        sys.exit("Artifact not found")
    for each in found:
        shutil.copytree(each, given["path"], dirs_exist_ok=True)
else:
    found = list(artifacts.glob(f"{given['artifact_name'] or 'github-pages'}/*"))
    if len(found) != 1:
        sys.exit(f"Artifact count is {len(found)}")
    shutil.rmtree(service / "pages", ignore_errors=True)
    shutil.copytree(found[0], service / "pages")
