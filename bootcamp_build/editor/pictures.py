"""A text file cannot hold a pasted picture, so each becomes a file beside the lesson."""

import mimetypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bootcamp_build.labkit._system.files import digest, write_atomically
from bootcamp_build.model.notebook import decode_attachment

_FOLDER = "images"


def with_pictures_saved(cell: Mapping[str, Any], folder: Path) -> Mapping[str, Any]:
    """Write the cell's attachments, and return it with links to them. Their bytes name them, so each is saved once."""
    source = "".join(cell["source"])
    # The longest first, since one name may start another.
    for name, bundle in sorted(cell.get("attachments", {}).items(), key=lambda item: -len(item[0])):
        links = [link for link in (f"attachment:{name}", f"attachment:{quote(name)}") if link in source]
        if links and bundle:
            kind, encoded = next(iter(bundle.items()))
            data = decode_attachment(encoded)
            path = f"{_FOLDER}/pasted-{digest(data)[:10]}{mimetypes.guess_extension(kind) or ''}"
            write_atomically(folder / path, data)
            source = source.replace(links[0], path)
    return {**cell, "source": source}
