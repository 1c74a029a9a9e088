"""Read the first visible sheet of an .xlsx, .xls or .ods file.

The library lays a sheet out in full, so one stray cell far away can take all memory. It gets a process of its own.
"""

import io
import json
import resource
import subprocess
import sys
from itertools import islice

from bootcamp_build import installation

_MOST_SECONDS = 10
_MOST_MEMORY = 2**30


def read_workbook(data: bytes, most_rows: int) -> list[tuple[int, list[str]]]:
    """Return the rows that are not blank, with their numbers. Raise ValueError with the cause."""
    too_large = "its sheet is too large, perhaps because of a stray cell far from the names"
    command = [*installation.module(__name__), str(most_rows + 1)]
    try:
        done = subprocess.run(command, input=data, capture_output=True, cwd=installation.HOME, timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise ValueError(too_large) from None
    if done.returncode:
        raise ValueError(too_large if done.returncode < 0 else done.stderr.decode(errors="replace").splitlines()[-1])
    rows = [(line, cells) for line, cells in json.loads(done.stdout)]
    if len(rows) > most_rows:
        raise ValueError(f"it is over the limit of {most_rows:,} lines")
    return rows


def _text_of(value: object) -> str:
    """A workbook stores a student's number as a float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def main(most_rows: int) -> None:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        names = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        tables = (workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names)
        table = next(filter(None, tables), [])
    except CalamineError as error:
        sys.exit(str(error))
    rows = ((line, list(map(_text_of, cells))) for line, cells in enumerate(table, 1))
    json.dump(list(islice((row for row in rows if any(row[1])), most_rows)), sys.stdout)


if __name__ == "__main__":
    main(int(sys.argv[1]))
