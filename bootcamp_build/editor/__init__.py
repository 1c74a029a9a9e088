"""`bootcamp edit`: a JupyterLab that opens a lesson's source as a notebook, and saves only what was changed."""

# These tell the server and its kernels where the book is, and which lesson was asked for.
ROOT_VARIABLE = "BOOTCAMP_EDIT_ROOT"
LESSON_VARIABLE = "BOOTCAMP_EDIT_LESSON"
# JupyterLab chooses its editor by the ending, so a.md is offered as a.md.ipynb.
AS_NOTEBOOK = ".md.ipynb"
