"""Read MyST, and write it again for JupyterLab and for Jupyter Book.

`cells` splits a text notebook. `normal` resolves includes and marks solutions. Once those are stripped, `convert`
writes each edition as plain Markdown, and the site's as MyST.
"""
