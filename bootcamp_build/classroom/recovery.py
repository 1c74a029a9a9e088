"""Rebuild a class's record from all else that is in its folder."""

import csv
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from bootcamp_build.classroom.handouts import TABLE
from bootcamp_build.classroom.serve.spec import JOB, ServerSpec
from bootcamp_build.classroom.state import EARLIER_FILE, ClassState, DamagedState, Seat, SeatOptions, name_in, new_token

_UNREADABLE = (OSError, ValueError, TypeError, KeyError, csv.Error)


def rebuild(folder: Path) -> tuple[ClassState, list[Seat]]:
    """Return the record, and the seats whose token was nowhere to be found, which get a new one.

    Each workspace keeps its seat. The handouts are newer than the earlier copy of the record, so they come first.
    """
    state = ClassState()
    with suppress(DamagedState):
        state = ClassState.read(folder, EARLIER_FILE)
    earlier = {seat.id: seat for seat in state.seats}
    rows = _handed_out(folder)
    ids = {*earlier, *(path.name for path in folder.glob("workspaces/*") if re.fullmatch(r"\d{3,4}-.+", path.name))}
    seats = []
    renewed = []
    first_port = state.options.port
    for id in sorted(ids, key=lambda id: int(id.partition("-")[0])):
        seat = earlier.get(id, Seat(int(id.partition("-")[0]), id, name_in(id), "", ""))
        port = 0
        with suppress(*_UNREADABLE):
            spec = ServerSpec.read(folder / "private" / id)
            seat = replace(seat, token=spec.token)
            port = spec.port
            if not earlier and not (folder / "private" / id / JOB).exists():
                state = replace(state, options=SeatOptions(ip=spec.ip, container=spec.engine or None))
        row = rows.get(id)
        if row:
            name, contact = (re.sub(r"^'(?=[=+@-])", "", row.get(key) or "") for key in ("name", "contact"))
            seat = replace(seat, name=name, contact=contact)
            with suppress(*_UNREADABLE):
                url = urlsplit(row["url"])
                seat = replace(seat, token=parse_qs(url.query)["token"][0])
                port = url.port or port
        if not seat.token:
            seat = replace(seat, token=new_token())
            renewed.append(seat)
        first_port = first_port or (port and port - seat.number + 1)
        seats.append(seat)
    has_jobs = state.has_jobs or any(folder.glob(f"private/*/{JOB}"))
    options = replace(state.options, port=first_port or None)
    return replace(state, seats=tuple(seats), options=options, has_jobs=has_jobs), renewed


def _handed_out(folder: Path) -> dict[str, dict[str, str]]:
    with suppress(*_UNREADABLE), (folder / TABLE).open(encoding="utf-8-sig", newline="") as file:
        return {Path(row["workspace"]).name: row for row in csv.DictReader(file) if row["name"]}
    return {}
