"""Tell the metadata that an author has set from what JupyterLab adds by itself."""

from collections.abc import Mapping
from typing import Any

# These record a run or a view, or are the editor's own.
_TRANSIENT = {"trusted", "collapsed", "scrolled", "execution", "ExecuteTime", "bootcamp_frame", "bootcamp_index"}
_OF_THE_KERNEL = {"kernelspec", "language_info", "orig_nbformat", "widgets"}
# The property inspector writes these as soon as it is opened.
_DEFAULTS = {"editable": True, "slideshow": {"slide_type": ""}, "raw_mimetype": "", "tags": [], "jupyter": {}}


def _set_by_the_author(metadata: Mapping[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in metadata.items() if key not in _TRANSIENT | _OF_THE_KERNEL}
    if isinstance(own.get("jupyter"), dict):
        # JupyterLab copies `collapsed` to `outputs_hidden`.
        own["jupyter"] = {key: value for key, value in own["jupyter"].items() if key != "outputs_hidden"}
    return {key: value for key, value in own.items() if value is not None and value != _DEFAULTS.get(key)}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Return each key that the author has changed. One that they removed has None."""
    before = _set_by_the_author(old)
    after = _set_by_the_author(new)
    return {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}


def updated(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    changed = changes(old, new)
    if "jupyter" in changed and "outputs_hidden" in (old.get("jupyter") or {}):
        changed["jupyter"] = {**(changed["jupyter"] or {}), "outputs_hidden": old["jupyter"]["outputs_hidden"]}
    return {key: value for key, value in {**old, **changed}.items() if value is not None or key not in changed}
