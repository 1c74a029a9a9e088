"""The playbook that prepares a machine for a book, with the files that it copies there."""

from collections.abc import Mapping

from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import Files, digest_of
from bootcamp_build.model.book import Book

PLAYBOOK = "prepare.yml"
_PIP_FILES = ("requirements.txt", "constraints.txt")


def files_for(book: Book, recipes: Mapping[str, Files]) -> Files:
    """`recipes` has the build context of each environment that a lab uses."""
    course = slug(book.config.title)
    files = {f"prepare/{part}.yml": book.template(f"doctor/prepare-{part}.yml").encode() for part in ("course", "gpus")}
    environments = []
    packages = []
    for name, recipe in recipes.items():
        environment = book.environments[name]
        prefix = f"/opt/bootcamp/{course}/{slug(name)}"
        own = {file: data for file, data in recipe.items() if file in _PIP_FILES}
        files |= {f"environments/{slug(name)}/{file}": data for file, data in own.items()}
        module = book.template("doctor/modulefile", prefix=prefix, variables=environment.env)
        files[f"modules/{slug(name)}"] = module.encode(errors="replace")
        version = digest_of([data.decode() for data in own.values()])[:12]
        environments.append({"name": slug(name), "prefix": prefix, "version": version})
        packages += [*environment.apt, *(["git"] if environment.needs_git else [])]
    playbook = book.template(f"doctor/{PLAYBOOK}", course=course, environments=environments, packages=packages)
    return files | {PLAYBOOK: playbook.encode()}
