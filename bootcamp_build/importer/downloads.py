"""Find where a course fetches data. Such a step fails with no network, and nothing checks what it gets."""

import re
from collections.abc import Collection, Iterator

from bootcamp_build.folder import recipes
from bootcamp_build.folder.tree import Tree

_FETCHERS = "wget|curl|gdown|git clone|hf download|kaggle|urlretrieve|hf_hub_download|load_dataset|download=True"
_DOWNLOAD = re.compile(rf"^[^#\n]*?\b({_FETCHERS})\b", re.M)


def find(tree: Tree, lessons: Collection[str]) -> Iterator[str]:
    """Yield each lesson, script that one runs, and Dockerfile that downloads, with the command or call that does."""
    texts = {path: tree.text(path) or "" for path in tree.paths if recipes.is_dockerfile(path)}
    for notebook in (each for each in tree.notebooks if each.page.path in lessons):
        texts |= {notebook.page.path: "\n".join(cell.text for cell in notebook.page.code), **notebook.scripts}
    for path, text in texts.items():
        # Installing curl fetches no data.
        found = _DOWNLOAD.search(re.sub(r"\binstall\b(?:\\\n|[^&;\n])*", "", text))
        if found:
            yield f"{path} ({found[1]})"
