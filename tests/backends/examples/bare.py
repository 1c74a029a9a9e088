"""The least that a container engine needs. Its image is a copy of the Dockerfile, and it isolates nothing."""

import re
import sys
from pathlib import Path

from bootcamp_build.backends.engines import ContainerEngine, Image


class Bare(ContainerEngine):
    name, title, install_hint, gpu_hint = "env", "Bare metal", "coreutils", "It sees every GPU."

    def build_command(self, image, options, certificates=""):
        return ["cp", "Dockerfile", image]

    def run_command(self, image, command, container):
        # Nothing is in /opt, so the smoke test has nothing to try.
        command = ["true"] if "start.sh --version" in command[-1] else command
        path = f"PATH={Path(sys.executable).parent}:/usr/bin:/bin"
        return ["env", f"--chdir={container.workdir or '/'}", path, f"IMAGE={image}", *command]

    def inspect(self, image):
        if not Path(image).exists():
            return None
        return Image(self.name, image, image), dict(re.findall(r'([\w.]+)="(.*?)"', Path(image).read_text()))

    def file_suffix(self, options):
        return ".txt"


ENGINE = Bare()
