"""Sample the utilisation and memory of a lesson's GPUs."""

import threading
from collections.abc import Sequence
from statistics import fmean

from bootcamp_build.labkit._system.machine import number, query_gpus

INTERVAL_SECONDS = 0.5


class GpuSampler(threading.Thread):
    def __init__(self, uuids: Sequence[str]) -> None:
        super().__init__(daemon=True)
        self._uuids = uuids
        self._samples: list[tuple[float, float]] = []
        self._stopping = threading.Event()
        # Memory that was in use before the lesson began is not the lesson's.
        self._idle_memory = {uuid: memory for uuid, _, memory in self._read()} if uuids else {}

    def run(self) -> None:
        while self._idle_memory and not self._stopping.wait(INTERVAL_SECONDS):
            self._sample()

    def stop(self) -> dict[str, float] | None:
        """Stop, and return the statistics. There are none where the driver gives no readings, as for a MIG slice."""
        self._stopping.set()
        # The kernel is still alive, so even a lesson shorter than the interval is seen to hold memory.
        self._sample()
        if not self._samples:
            return None
        busy, memory = zip(*self._samples, strict=True)
        return {
            "mean_utilisation": round(fmean(busy), 1),
            "peak_utilisation": max(busy),
            "peak_memory_mib": max(0.0, *memory),
            "samples": len(busy),
        }

    def _sample(self) -> None:
        readings = self._read()
        if readings:
            extra = max(memory - self._idle_memory.get(uuid, 0) for uuid, _, memory in readings)
            self._samples.append((fmean(busy for _, busy, _ in readings), extra))

    def _read(self) -> list[tuple[str, float, float]]:
        rows = query_gpus("uuid", "utilization.gpu", "memory.used")
        return [
            (uuid, float(busy), float(memory))
            for uuid, busy, memory in rows
            if uuid in self._uuids and number(busy) is not None and number(memory) is not None
        ]
