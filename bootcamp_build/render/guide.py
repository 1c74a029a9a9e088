"""The commands in the deployment guide."""

from bootcamp_build.backends.engines import Container, ContainerEngine, ShellExpansion, all_engines, format_command
from bootcamp_build.book.model import Book


def deployment_ways(book: Book) -> list[dict[str, object]]:
    """Describe, for each environment that a lab uses, how to build and start its image with each engine."""
    ways = []
    for name, environment in book.environments.items():
        if labs := [lab for lab in book.labs if lab.environment == name]:
            commands = {engine.name: _commands(book, name, engine) for engine in all_engines()}
            ways.append({"name": name, "environment": environment, "labs": labs, "commands": commands})
    return ways


def _commands(book: Book, name: str, engine: ContainerEngine) -> dict[str, str]:
    suffix = engine.file_suffix(engine.user_build_options)
    image = name + suffix if suffix else book.image_name(name)
    build = engine.build_command(f"../../{image}" if suffix else image, engine.user_build_options)
    container = Container(ShellExpansion("$PWD/my-work"), gpus=["all"], is_typed=True)
    start = engine.run_command(image, ["sh", "/opt/bootcamp/start.sh"], container)
    return {
        "title": engine.title,
        "gpus": engine.gpu_hint,
        "build": format_command(build),
        "start": format_command(start),
    }
