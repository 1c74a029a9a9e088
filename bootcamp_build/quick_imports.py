"""Import Jupyter's libraries without the seconds that they can take."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# jsonschema builds grammars with these if JupyterLab has installed them, for formats that no notebook uses.
_UNUSED_FORMATS = ("rfc3987_syntax", "isoduration", "webcolors", "uri_template", "fqdn", "rfc3986_validator")
# Papermill would store notebooks with these. pyarrow also starts threads, and a process that forks must have none.
_UNUSED_STORES = ("pyarrow", "boto3", "azure", "gcsfs", "github")


@contextmanager
def quickly() -> Iterator[None]:
    hidden = [name for name in (*_UNUSED_FORMATS, *_UNUSED_STORES) if name not in sys.modules]
    was_collecting = gc.isenabled()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    # Nothing that is imported becomes garbage, and looking for it takes a fifth of the time.
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if was_collecting:
            gc.enable()
