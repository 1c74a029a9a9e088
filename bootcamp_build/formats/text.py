"""Turn a file's bytes, and its name, into text."""

import codecs
import re
import unicodedata

_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def clean_name(name: str) -> str:
    # macOS stores an accent apart from its letter; people type them as one.
    return unicodedata.normalize("NFC", name)


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and convert newlines to LF."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8-sig")
    head = data[:200]
    if encoding == "utf-8-sig" and len(head) > 3 and len(data) % 2 == 0:
        even, odd = head[::2].count(0), head[1::2].count(0)
        if min(even, odd) == 0 and max(even, odd) > len(head) * 0.4:
            encoding = "utf-16-le" if odd else "utf-16-be"
    text = data.decode(encoding, errors)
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
