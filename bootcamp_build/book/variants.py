"""Make several lessons from one source."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bootcamp_build.book import lessons
from bootcamp_build.book.lessons import Draft, Expander
from bootcamp_build.diagnostics import Diagnostic, choices, did_you_mean
from bootcamp_build.formats.globs import matcher
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Lesson
from bootcamp_build.model.schema import LabConfig


def read_drafts(text: str, file: str, expander: Expander, is_verbatim: bool) -> Iterator[Draft]:
    """Yield the lesson, or each of its variants. Front matter may use `variant`, so it is read again for each."""
    # Until the variants are known, any of their values is a number, which passes for a name, a time or a count.
    unknown = {"variant": defaultdict[str, int](lambda: 1)} if "variants" in text else {}
    draft = lessons.read_draft(text, file, expander.knowing(unknown), is_verbatim)
    if not draft.front.variants:
        yield draft
    for name, values in draft.front.variants.items():
        variant = {"title": name.capitalize(), **(values or {}), "name": name}
        own = lessons.read_draft(text, file, expander.knowing({"variant": variant}), is_verbatim)
        front = own.front.model_copy(update={"id": f"{own.front.id}-{name}"}) if own.front.id else own.front
        yield replace(own, front=front, variant=variant)


def files_by_variant(
    config: LabConfig, files: Files, read: Sequence[Lesson], file: str, faults: list[Diagnostic]
) -> dict[str, list[str]]:
    """The answers of a variant's files belong to it too."""
    known = list(dict.fromkeys(lesson.variant_name for lesson in read if lesson.variant))
    answers = [*config.twins.items(), *(pair for each in config.steps.values() for pair in each.items())]
    found = {}
    for name, globs in config.variants.items():
        if name not in known and read:
            fix = did_you_mean(name, known, f"they have {choices(known)}" if known else "add it to their front matter")
            faults.append(Diagnostic(file, 1, f"no lesson of this lab has the variant '{name}'", fix))
        for glob in (glob for glob in globs if not any(map(matcher([glob]), files))):
            faults.append(Diagnostic(file, 1, f"the lab ships no file that matches '{glob}'", "remove it"))
        own = list(filter(matcher(globs), files))
        found[name] = [*own, *(answer for starter, answer in answers if starter in own)]
    return found
