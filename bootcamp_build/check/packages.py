"""Find packages that a lesson imports, and that its lab's image would lack."""

import re
from collections.abc import Iterator

from bootcamp_build.book.model import Book
from bootcamp_build.diagnostics import Diagnostic

# Only the well known, since a module's name need not be its package's. Each with those that bring it along.
_PACKAGES = {
    "matplotlib": "matplotlib|seaborn", "pandas": "pandas|seaborn|datasets", "sklearn": "scikit-learn",
    "scipy": "scipy|scikit-.*|jax", "torch": "torch.*|.*lightning|accelerate", "tensorflow": "tensorflow.*",
    "jax": "jax|flax", "cupy": "cupy.*", "transformers": ".*transformers", "numba": "numba.*",
}  # fmt: skip


def unlisted(book: Book) -> Iterator[Diagnostic]:
    """Lessons run on the author's Python, so nothing else would show it. A named base may hold anything."""
    for lab in book.labs:
        if not (environment := book.config.environments.get(lab.environment)) or environment.base:
            continue
        listed = environment.pip_names
        for lesson in lab.lessons:
            for cell in (cell for cell in lesson.cells["solutions"] if cell.kind == "code"):
                for found in re.finditer(r"^(?:import|from) (\w+)", cell.text, re.M):
                    if found[1] in _PACKAGES and not any(re.fullmatch(_PACKAGES[found[1]], each) for each in listed):
                        problem = f"{found[1]} is imported, but the environment '{lab.environment}' does not install it"
                        line = cell.index_at(found.start())
                        yield cell.finding(problem, "add it under pip in book.yml", "unlisted-package", line)
