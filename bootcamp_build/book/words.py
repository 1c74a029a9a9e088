"""Read a book's words.yml, which replaces any of the words that attendees see."""

from bootcamp_build.diagnostics import Diagnostic, SourceError, choices, did_you_mean
from bootcamp_build.formats.yaml_source import YamlDocument
from bootcamp_build.labkit._system.words import BLANK, Words, own_texts

FILE_NAME = "words.yml"


def read_words(document: YamlDocument) -> Words:
    faults = []
    for key, text in document.data.items():
        fault = _fault_of(key, text)
        if fault:
            faults.append(Diagnostic(*document.place(key), *fault))
    if faults:
        raise SourceError(*faults)
    # Each goes into one line: of a comment, a heading or a table.
    return Words({key: " ".join(text.split()) for key, text in document.data.items()})


def _fault_of(key: str, text: object) -> tuple[str, str] | None:
    english = own_texts()
    if key not in english:
        return f"no words have the key '{key}'", did_you_mean(key, english, "see the workspace's labkit/words.json")
    if not isinstance(text, str) or not text.strip():
        return f"'{key}' needs a text", "put one in quotes"
    offered = [f"{{{name}}}" for name in BLANK.findall(english[key])]
    for blank in BLANK.finditer(text):
        if blank[0] not in offered:
            return f"'{key}' has no blank {blank[0]}", f"it has {choices(offered)}" if offered else "remove it"
    return None
