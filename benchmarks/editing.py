"""The author's loop: change one sentence of one lesson, and wait for its page."""

import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.timing import Contender, RunError, environment

_PATIENCE_SECONDS = 300


@dataclass
class Edit(Contender):
    """Runs its command after the edit, and makes sure that the page in `site` has changed."""

    site: str = ""
    lesson: str = "lab1/lesson7"

    def run(self) -> float:
        word = self._edit()
        seconds = super().run()
        if word not in (self.folder / self.site / f"{self.lesson}.html").read_text():
            raise RunError(f"{self.name} did not change the page")
        return seconds

    def _edit(self) -> str:
        (source,) = (
            path
            for path in self.folder.glob(f"**/{self.lesson}.*")
            if "_build" not in path.parts and path.suffix != ".json"
        )
        source.write_text(re.sub(r"It takes \w+", f"It takes {(word := uuid.uuid4().hex)}", source.read_text()))
        return word


class PreviewEdit(Edit):
    """Times the edit under a `preview` that is already up, until it serves the new page."""

    def run(self) -> float:
        command = [sys.executable, "-m", "bootcamp_build", *self.command]
        with subprocess.Popen(command, cwd=self.folder, env=environment(), stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                url = re.findall(r"http\S+", server.stdout.readline())[0] + f"{self.lesson}.html"
                if not any("up to date" in line for line in server.stdout):
                    raise RunError("preview ended")
                started = time.perf_counter()
                word = self._edit()
                while (seconds := time.perf_counter() - started) < _PATIENCE_SECONDS:
                    with suppress(urllib.error.HTTPError):
                        if word.encode() in urllib.request.urlopen(url).read():
                            return seconds
                    time.sleep(0.03)
                raise RunError("preview did not change the page")
            finally:
                server.terminate()
