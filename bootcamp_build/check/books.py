"""Rules about what only a book has: book.yml, our cell tags, and recorded figures."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.check.rules import find_unknown, rule
from bootcamp_build.diagnostics import Diagnostic

_OUR_TAGS = ("check", "solution", "attendee-only", "raises-exception", "skip-execution")
# Sphinx's own warnings come only when the site is built.
_FOUND_IN_READING = (
    "unrecorded-figure", "unknown-directive", "unknown-citation", "undrawn-diagram", "not-on-site",
    "missing-prerequisite", "untimed-lesson",
)  # fmt: skip
# Well-known modules only, since a module's name need not be its package's. Each maps to the packages that install it.
_PACKAGES = {
    "matplotlib": "matplotlib|seaborn", "pandas": "pandas|seaborn|datasets", "sklearn": "scikit-learn",
    "scipy": "scipy|scikit-.*|jax", "torch": "torch.*|.*lightning|accelerate", "tensorflow": "tensorflow.*",
    "jax": "jax|flax", "cupy": "cupy.*", "transformers": ".*transformers", "numba": "numba.*",
}  # fmt: skip


@rule({"unknown-rule": "warning"}, scope="book", stage="read")
def find_unknown_rules(tree: BookTree) -> Iterable[Diagnostic]:
    return find_unknown(tree.book.config.rules)


@rule(dict.fromkeys(_FOUND_IN_READING, "warning"), scope="book", stage="read", always_fatal=_FOUND_IN_READING)
def find_template_faults(tree: BookTree) -> Iterable[Diagnostic]:
    """Report what only expanding templates and MyST can find, such as `measured()` with no figure."""
    return tree.book.findings


@rule({"stray-tag": "warning"}, scope="book", stage="read", always_fatal=["stray-tag"])
def find_stray_tags(tree: BookTree) -> Iterator[Diagnostic]:
    for cell in (cell for lesson in tree.book.lessons for cell in lesson.cells["solutions"] if not cell.is_verbatim):
        for tag in cell.tags:
            is_known = tag in _OUR_TAGS or tag.startswith("nbval-")
            if not is_known and (meant := get_close_matches(tag.lower(), _OUR_TAGS, n=1, cutoff=0.8)):
                yield cell.finding(f"the tag '{tag}' does nothing", f"did you mean '{meant[0]}'?", "stray-tag")
        block = re.search(r"^```\w*\n:tags:", cell.text, re.M)
        if block and cell.kind == "markdown" and "````" not in cell.text:
            line = cell.index_at(block.start())
            yield cell.finding("this block has tags, but is no cell", "open it with ```{code-cell}", "stray-tag", line)


@rule({"unpinned-requirement": "warning"}, scope="book", stage="read", always_fatal=["unpinned-requirement"])
def find_unpinned_requirements(tree: BookTree) -> Iterator[Diagnostic]:
    for name, environment in tree.book.config.environments.items():
        for index, requirement in enumerate(environment.pip):
            if not re.search(r"==\s*[\w.+!-]+\s*(,|$)|@", requirement.partition(";")[0]):
                problem = f"'{requirement}' is not pinned, so two builds may differ"
                place = tree.book.place_of("environments", name, "pip", index)
                yield Diagnostic(*place, problem, "give its version with ==", "unpinned-requirement")


@rule({"unlisted-package": "warning"}, scope="book")
def find_unlisted_packages(tree: BookTree) -> Iterator[Diagnostic]:
    """Find imports that a lab's image would lack. A run cannot show them, since it uses the author's Python."""
    for lab in tree.book.labs:
        # A base image may hold any package.
        environment = tree.book.config.environments.get(lab.environment)
        if not environment or environment.base:
            continue
        listed = environment.pip_names
        for lesson in lab.lessons:
            for cell in (cell for cell in lesson.cells["solutions"] if cell.kind == "code"):
                for found in re.finditer(r"^(?:import|from) (\w+)", cell.text, re.M):
                    if found[1] in _PACKAGES and not any(re.fullmatch(_PACKAGES[found[1]], each) for each in listed):
                        problem = f"{found[1]} is imported, but the environment '{lab.environment}' does not install it"
                        line = cell.index_at(found.start())
                        yield cell.finding(problem, "add it under pip in book.yml", "unlisted-package", line)
