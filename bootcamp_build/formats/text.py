"""Turn a file's bytes, and its name, into text."""

import json
import re
import unicodedata


def clean_name(name: str) -> str:
    # macOS stores an accent apart from its letter; people type them as one.
    return unicodedata.normalize("NFC", name)


def folded(text: str) -> str:
    """Fold the case of all that `re.I` does. A pattern in lower case searches the result several times as fast."""
    return text.replace("\u0130", "i").replace("\u0131", "i").casefold()


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and convert newlines to LF."""
    text = data.decode(json.detect_encoding(data), errors)
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def as_text(data: bytes) -> str | None:
    """Decode a file, keeping stray bytes as surrogates. Return None if it is binary."""
    try:
        if re.search(r"[\x00-\x06\x0e-\x19]", decode(data[:4096], "replace")):
            return None
        return decode(data, "surrogateescape")
    except UnicodeError:
        return None


def encode_like(original: bytes, text: str) -> bytes:
    """Encode the new text of a file, which stays executable or private if it was."""
    return type(original)(text.encode(errors="surrogateescape"))
