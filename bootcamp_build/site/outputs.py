"""Which of an execution's outputs the site may show. They come from the solutions edition."""

from bootcamp_build.book.model import Page
from bootcamp_build.book.results import CellRun, Execution

_FAILED_HERE = {"output_type": "stream", "name": "stderr", "text": "The run failed at this cell.\n"}


def shown_runs(attendee: Page, solved: Page, execution: Execution) -> dict[str, CellRun]:
    runs = execution.runs_by_cell(solved)
    # A traceback quotes the solved code.
    if not execution.result.ran:
        for cell in solved.code:
            raised = any(output["output_type"] == "error" for output in runs.get(cell.id, {}).get("outputs", ()))
            if cell.id in runs and (raised or cell.text == execution.result.cell):
                runs[cell.id] = {**runs[cell.id], "outputs": [_FAILED_HERE]}
    # Under a stub, the solved cell's output would be the answer.
    return {cell.id: runs[cell.id] for cell in attendee.code if cell.id in runs and "exercise" not in cell.tags}
