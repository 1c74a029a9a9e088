"""The papermill engine named `bootcamp`: `papermill --engine bootcamp IN OUT` gives any notebook our verdicts."""

# First, because importing papermill loads every engine, and must not find ours half imported.
import papermill  # noqa: F401
