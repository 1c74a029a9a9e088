"""The class in Prometheus's text format."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from bootcamp_build.classroom.board.summary import checks_of
from bootcamp_build.classroom.handouts import Card
from bootcamp_build.labkit._workspace.course import LessonEntry


def exposition(cards: Sequence[Card], lessons: Sequence[LessonEntry]) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"bootcamp_{name}", meaning, labels, registry=registry)

    up = gauge("seat_up", "Whether this person's JupyterLab is running.", "seat")
    passed = gauge("seat_checks_passed", "Checks that this person has passed.", "seat")
    stuck = gauge("seat_checks_stuck", "Checks on which this person is stuck.", "seat")
    score = gauge("seat_score", "This person's best score.", "seat", "lesson", "claim", "tier")
    # The DCGM exporter names a GPU by this label too.
    held = gauge("seat_gpu_held", "1 for each GPU that this person can use.", "seat", "UUID")
    busy = gauge("seat_gpu_busy_ratio", "How busy a GPU is that this person can use.", "seat", "UUID")
    memory = gauge("seat_gpu_memory_bytes", "Memory in use on that GPU.", "seat", "UUID")
    people = gauge("check_people", "People at each stage of a check.", "lesson", "check", "stage")
    for card in cards:
        seat = card.seat.id
        report = card.report
        marks = list(map(report.mark, report.checks))
        up.labels(seat).set(card.server.state == "up")
        passed.labels(seat).set(marks.count("passed") + marks.count("adopted"))
        stuck.labels(seat).set(marks.count("stuck"))
        for key, each in report.scores.items():
            score.labels(seat, *key, each.tier).set(each.value)
        for gpu in report.gpus:
            held.labels(seat, gpu.uuid).set(1)
            if gpu.busy_percent is not None:
                busy.labels(seat, gpu.uuid).set(gpu.busy_percent / 100)
            if gpu.memory_mib is not None:
                memory.labels(seat, gpu.uuid).set(gpu.memory_mib * 2**20)
    for key in checks_of(lessons):
        marks = [card.report.mark(key) for card in cards]
        for stage in ("passed", "adopted", "failing", "stuck"):
            people.labels(*key, stage).set(marks.count(stage))
    return generate_latest(registry)
