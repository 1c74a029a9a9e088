"""The plots that labs 3 and 4 share."""

import labkit
from labkit import plots


def caption(title: str, place: str) -> str:
    return title if place == "gpus" else f"{title} (a rehearsal, not several GPUs)"


def show_scaling(rates: dict[str, list[float]], place: str) -> None:
    """Draw what scaling.py reported, and claim its figures where each rank had a GPU."""
    counts = rates["ranks"]
    series = {"weak": rates["weak"], "strong": rates["strong"], "perfect": [n * rates["weak"][0] for n in counts]}
    plots.lines(counts, series, caption("Training rate", place), "ranks", "tokens/s", log="x")
    if place == "gpus":
        labkit.claim("throughput", rates["weak"][-1], unit="tokens/s")
        for kind in ("weak", "strong"):
            labkit.claim(f"{kind}_efficiency", 100 * rates[kind][-1] / counts[-1] / rates[kind][0], unit="%")
