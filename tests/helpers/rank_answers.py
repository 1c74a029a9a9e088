"""Try many answers to a lab's exercises in one job of four real ranks, which play two nodes of two."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from lab_sources import LABS, import_from_lab

RANKS = 4


class Answer(NamedTuple):
    """Our answer in src/NAME.py, with each key of `edits` replaced by its value, and then `code` run over it."""

    name: str
    code: str = ""
    edits: dict[str, str] | None = None

    def source(self, lab):
        text = (LABS / lab / f"src/{self.name}.py").read_text()
        for old, new in (self.edits or {}).items():
            assert old in text, old
            text = text.replace(old, new)
        return text + self.code


def mistake(name, edits, message):
    return Answer(name, edits=edits), message


def observed(lab, answers, folder):
    """Return a function that judges one of the answers, from what the ranks saw of it."""
    (folder / "answers.json").write_text(json.dumps([(each.name, each.source(lab)) for each in answers]))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    env = os.environ | {"LABKIT_RANKS_ON": "cpu", "OMP_NUM_THREADS": "1"}
    subprocess.run([*torchrun, f"--nproc-per-node={RANKS}", __file__, lab], cwd=folder, env=env, check=True)
    seen = [json.loads((folder / f"reports/answers.{rank}.json").read_text()) for rank in range(RANKS)]

    def judge(answer):
        import_from_lab(lab, f"src.checks.{answer.name}").judge([each[answers.index(answer)] for each in seen])

    return judge


def _observe(lab, name, source, device):
    check, answer = import_from_lab(lab, f"src.checks.{name}"), ModuleType(name)
    answer.__package__ = f"{lab}.src"
    exec(source, vars(answer))
    if name == "checkpoint":
        importlib.import_module(f"{lab}.src.crash").train_and_save(answer.snapshot, device)
    if name == "buckets":
        # Only an answer that blocks uses up the patience.
        check.PATIENCE_SECONDS = 0.5 if "# blocks" in source else 60
    return check.observe(answer, device)


if __name__ == "__main__":
    os.environ["LOCAL_WORLD_SIZE"] = "2"
    job = import_from_lab(sys.argv[1], "src.job")
    with job.joined() as device:
        answers = json.loads(Path("answers.json").read_text())
        job.report("answers", [_observe(sys.argv[1], *each, device) for each in answers])
