"""Complete the names of labs and lessons, quickly: from the folders, without reading the book."""

from pathlib import Path

import click


def lab_names(context: click.Context, argument: click.Parameter, start: str) -> list[str]:
    here = Path(context.find_root().params.get("folder") or ".").resolve()
    labs = next((folder / "labs" for folder in (here, *here.parents) if (folder / "book.yml").exists()), here / "labs")
    names = [path.name for path in labs.glob("[!.]*") if path.is_dir()]
    if argument.name in ("targets", "lesson"):
        lessons = (
            path for path in labs.glob("[!.]*/[!.]*") if path.suffix in (".md", ".ipynb") and path.stem != "README"
        )
        names += [f"{path.parent.name}/{path.stem}" for path in lessons]
    return sorted(name for name in names if name.startswith(start))
