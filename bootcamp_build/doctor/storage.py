"""Check shared memory, the disk, and the book's folder."""

from collections.abc import Iterator

from bootcamp_build.doctor.finding import Finding, Status
from bootcamp_build.doctor.on_node.facts import Facts

_SLOW_SECONDS_PER_FILE = 0.01
UNSHARED_FIX = "move the book, and the Python that runs bootcamp, to a file system that every node mounts"


def findings(facts: Facts) -> Iterator[Finding]:
    shm, disk = (facts.figures.get(name, 0) / 1e9 for name in ("shm", "disk"))
    if shm < 1:
        fix = "start the container with --shm-size=8g, or run `mount -o remount,size=8G /dev/shm`"
        yield Finding("shm", "warning", f"/dev/shm has {shm * 1e3:.0f} MB free, too little for loaders and NCCL", fix)
    else:
        yield Finding("shm", "ok", f"/dev/shm has {shm:.0f} GB free", is_reading=True)

    status: Status = "error" if disk < 1 else "warning" if disk < 10 else "ok"
    fix = "" if status == "ok" else "free some space, as with `bootcamp prune`, or move the book"
    yield Finding("disk", status, f"{disk:,.1f} GB free", fix, is_reading=True)

    if not facts.paths.get("book"):
        yield Finding("folder", "warning", "the book's folder is not shared with this machine", UNSHARED_FIX)
    elif (seconds := facts.figures.get("seconds a file")) is None:
        yield Finding("folder", "error", "the book's folder cannot be written", "check its owner, quota and mount")
    elif seconds > _SLOW_SECONDS_PER_FILE:
        message = f"the book's folder is slow, and takes {seconds * 1e3:.2f} ms to make a file"
        yield Finding("folder", "warning", message, "move it to a faster file system, or run from an image")
    else:
        yield Finding("folder", "ok", f"the book's folder takes {seconds * 1e3:.2f} ms to make a file", is_reading=True)
