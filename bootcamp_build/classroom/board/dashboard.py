"""A Grafana dashboard that joins the board's metrics to a DCGM exporter's, by each GPU's UUID."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from bootcamp_build.labkit._system.files import digest, to_json

_TAG = "bootcamp"
_SOURCE = {"type": "prometheus", "uid": "${source}"}
_HOLDERS = 'max by (seat, UUID) (bootcamp_seat_gpu_held{job=~"$job"})'
# The exporter has renamed Hostname to hostname.
_PLACE = "Hostname, hostname, gpu, modelName"
_SEAT_AND_GPU = "{{seat}}: {{Hostname}}{{hostname}} GPU {{gpu}}"
_WIDTH = 24
_HEIGHTS = {"stat": 4, "table": 8, "timeseries": 8, "bargauge": 10}


class _Panel(NamedTuple):
    title: str
    kind: str
    width: int
    query: str
    legend: str = ""
    unit: str = "none"


def _by_seat(series: str) -> str:
    """Seats may share a GPU, and the exporter may have several series for one: for each MIG slice, or each pod."""
    return f"{_HOLDERS} * on (UUID) group_left ({_PLACE}) max by (UUID, {_PLACE}) ({series})"


def _of_the_board(name: str) -> str:
    return f'bootcamp_{name}{{job=~"$job"}}'


_USE = "DCGM_FI_DEV_GPU_UTIL"
# With MIG on, the exporter gives only the second, for each slice.
_ANY_USE = f"{_USE} or on (UUID) 100 * DCGM_FI_PROF_GR_ENGINE_ACTIVE"
_MEMORY = f"sum without (GPU_I_ID) (max by (UUID, GPU_I_ID, {_PLACE}) (DCGM_FI_DEV_FB_USED)) * 2^20"
_XID = _by_seat("DCGM_FI_DEV_XID_ERRORS")
_ROWS = _by_seat("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS")
_FAULTY = f"{_XID} > 0 or {_ROWS} > 0"
_PANELS = (
    _Panel("Seats up", "stat", 6, f"sum({_of_the_board('seat_up')})"),
    _Panel("People stuck", "stat", 6, f"sum({_of_the_board('seat_checks_stuck')} > bool 0)"),
    _Panel("GPUs held", "stat", 6, f"count(count by (UUID) ({_HOLDERS}))"),
    _Panel("Seats whose GPU had an error", "stat", 6, f"count(count by (seat) ({_FAULTY})) or vector(0)"),
    _Panel("Who holds which GPU", "table", 12, _by_seat("DCGM_FI_DEV_FB_USED ^ 0")),
    _Panel("Last Xid error", "table", 6, f"{_XID} > 0"),
    _Panel("Memory rows lost to errors", "table", 6, f"{_ROWS} > 0"),
    _Panel("Use", "timeseries", 8, _by_seat(_ANY_USE), _SEAT_AND_GPU, "percent"),
    _Panel("Memory", "timeseries", 8, _by_seat(_MEMORY), _SEAT_AND_GPU, "bytes"),
    _Panel("Temperature", "timeseries", 8, _by_seat("DCGM_FI_DEV_GPU_TEMP"), _SEAT_AND_GPU, "celsius"),
    _Panel("Checks passed", "bargauge", 12, f"max by (seat) ({_of_the_board('seat_checks_passed')})", "{{seat}}"),
    _Panel(
        "People who have passed each check",
        "bargauge",
        12,
        'sum by (lesson, check) (bootcamp_check_people{job=~"$job", stage=~"passed|adopted"}) > 0',
        "{{lesson}}: {{check}}",
    ),
)


def for_grafana(title: str) -> bytes:
    source = {"name": "source", "label": "Prometheus", "type": "datasource", "query": "prometheus"}
    jobs = {"name": "job", "label": "Board", "type": "query", "datasource": _SOURCE, "refresh": 2}
    jobs["query"] = "label_values(bootcamp_seat_up, job)"
    dashboard = {
        "title": title,
        "uid": f"{_TAG}-{digest(title.encode(errors='replace'))[:10]}",
        "tags": [_TAG],
        "schemaVersion": 39,
        "refresh": "10s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": [source, jobs]},
        "panels": _laid_out(),
    }
    return to_json(dashboard)


def is_ours(path: Path) -> bool:
    """One that Grafana has saved has a version, and may hold someone's changes."""
    with suppress(OSError, ValueError, AttributeError):
        found = json.loads(path.read_bytes())
        return found.get("tags") == [_TAG] and "version" not in found
    return False


def _laid_out() -> list[dict[str, Any]]:
    panels = []
    left = 0
    top = 0
    for number, panel in enumerate(_PANELS, 1):
        height = _HEIGHTS[panel.kind]
        box = {"x": left, "y": top, "w": panel.width, "h": height}
        panels.append({"id": number, "gridPos": box, **_json_of(panel)})
        left = (left + panel.width) % _WIDTH
        top += 0 if left else height
    return panels


def _json_of(panel: _Panel) -> dict[str, Any]:
    is_history = panel.kind == "timeseries"
    target: dict[str, object] = {"refId": "A", "datasource": _SOURCE, "expr": panel.query, "legendFormat": panel.legend}
    target |= {"range": is_history, "instant": not is_history}
    target["format"] = "table" if panel.kind == "table" else "time_series"
    # Grafana's own threshold would turn any value over 80 red.
    plain = {"mode": "absolute", "steps": [{"color": "blue", "value": None}]}
    defaults = {"unit": panel.unit, "min": 0, "thresholds": plain}
    hidden = {"Time": True, "Value": not panel.query.endswith("> 0")}
    return {
        "title": panel.title,
        "type": panel.kind,
        "datasource": _SOURCE,
        "targets": [target],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": {"orientation": "horizontal"} if panel.kind == "bargauge" else {},
        "transformations": [{"id": "organize", "options": {"excludeByName": hidden}}] if panel.kind == "table" else [],
    }
