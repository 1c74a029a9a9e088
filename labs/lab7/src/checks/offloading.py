"""Checks for OpenACC and OpenMP target. Each counts on the simulated GPU, and then uses a real one if there is one."""

import re
from typing import NamedTuple

from .. import simulator
from ..programs import LAB, OPENACC, TARGET, Program, build, call, scratch, source_of
from . import exercise
from .results import ALL, ROUNDS, SIDE, require_private_bin, require_same

_ARRAY_BYTES = 8 * SIDE**2
_LOOP = re.compile(r"\s*(for|do)\b", re.I)
# A variable in GCC's lowered text.
_NAME = r"[A-Za-z_][\w.]*"


class Seen(NamedTuple):
    """The traffic of a whole run, and what one more round adds to it."""

    program: Program
    whole: simulator.Traffic
    launches_a_round: int
    bytes_a_round: int


def _observe(program: Program, language: str, device: str, parts: tuple[str, ...] = ALL) -> Seen:
    run, whole = simulator.watch(program, SIDE, ROUNDS)
    assert whole.launches, "This program launches nothing on the GPU."
    require_same(run, language, parts, "simulated")
    if device == "gpu":
        run = program.run(5 * SIDE, ROUNDS, {**simulator.GPU_OR_FAIL, "GOMP_DEBUG": "1"})
        launched = len(re.findall(r": kernel \S+: launch ", run.said))
        assert launched == len(whole.launches), f"The real GPU got {launched} of {len(whole.launches)} launches."
        require_same(run, language, parts, "real")
    _, longer = simulator.watch(program, SIDE, ROUNDS + 1)
    return Seen(program, whole, len(longer.launches) - len(whole.launches), longer.copied - whole.copied)


def _openacc(language: str, device: str) -> Seen:
    seen = _observe(build(source_of(language, "acc"), *OPENACC), language, device)
    assert seen.launches_a_round >= 2, "Both sweeps of a round must run on the GPU."
    regions = len(re.findall("omp target oacc_(?:parallel|kernels|serial)", seen.program.lowered))
    shared = len({line for line in seen.program.remarks.splitlines() if "assigned OpenACC gang" in line})
    assert shared >= regions, "A loop is not shared among the gangs, so each does all the work. Use `parallel loop`."
    for region in seen.program.lowered.split("omp target oacc_"):
        reduced = {"reduction(max" in line for line in region.splitlines() if "#pragma acc loop" in line}
        assert len(reduced) < 2, "The reduction must be named on both loops, or the lanes race."
    return seen


def _require_resident(seen: Seen) -> None:
    arrays = seen.bytes_a_round / _ARRAY_BYTES
    assert arrays < 0.1, (
        f"Each round still copies {arrays:.1f} whole arrays. Only the middle line, in one piece, must move."
    )


def _require_counts_on_the_gpu(seen: Seen) -> None:
    assert len(seen.whole.launches) > ROUNDS * seen.launches_a_round, "count_bins still runs on the CPU."
    text = seen.program.function("count_bins")
    assert re.search(r"omp atomic|reduction\(", text), (
        "Thousands of threads add to one count at once. Make that atomic."
    )
    require_private_bin(seen.program)
    arrays = seen.whole.copied / _ARRAY_BYTES
    assert arrays < 3.5, f"The run copies {arrays:.0f} arrays, where 3 would do. Count inside the data region."


@exercise
def offload(language: str, device: str) -> Program:
    return _openacc(language, device).program


@exercise
def reduce(language: str, device: str) -> Program:
    program = _openacc(language, device).program
    assert "reduction(max" in program.lowered, "The largest change is not yet found by a reduction on the GPU."
    return program


@exercise
def resident(language: str, device: str) -> Program:
    seen = _openacc(language, device)
    _require_resident(seen)
    return seen.program


def _require_vectors(seen: Seen) -> None:
    lines = seen.program.source.read_text().splitlines()
    for number in map(int, re.findall(r":(\d+):\d+: optimized: assigned OpenACC .*vector", seen.program.remarks)):
        below = [line for line in lines[number:] if line.strip() and not re.match(r"\s*(#|!|//|\w+\(.*\)$)", line)]
        is_collapsed = re.search(r"(collapse|tile)\s*\(", " ".join(lines[number - 2 : number + 1]), re.I)
        assert is_collapsed or not all(map(_LOOP.match, below[:2])), (
            f"Line {number} gives the vector lanes to an outer loop, so neighbouring lanes are far apart in memory."
        )
    for launch in seen.whole.launches[: seen.launches_a_round]:
        assert launch.threads >= 128, f"A gang of {launch.kernel} has {launch.threads} threads. Ask for at least 128."


@exercise
def vectors(language: str, device: str) -> Program:
    seen = _openacc(language, device)
    _require_vectors(seen)
    return seen.program


@exercise
def fused(language: str, device: str) -> Program:
    seen = _openacc(language, device)
    assert seen.launches_a_round == 2, f"A round still launches {seen.launches_a_round} kernels, and two would do."
    _require_resident(seen)
    _require_vectors(seen)
    return seen.program


@exercise
def atomic(language: str, device: str) -> Program:
    seen = _openacc(language, device)
    _require_counts_on_the_gpu(seen)
    return seen.program


def _require_every_level(program: Program, name: str) -> None:
    text = program.function(name)
    if "omp loop" not in text:
        for level in ("teams", "distribute", "parallel", "for", "simd"):
            word = "do" if level == "for" and program.source.suffix == ".f90" else level
            assert f"omp {level}" in text, f"The directive in {name} lacks `{word}`, so most of the GPU has no work."
    shared = re.findall(r"shared\(([ij])\)", " ".join(re.findall("omp parallel.*", text)))
    for counter in shared:
        assert f"linear({counter}:" in text, f"In {name}, all threads share one `{counter}`. Make it private."


def _picks_the_line(operator: str, text: str) -> bool:
    """Return whether a result of this operator goes on to be multiplied by a variable, as a line's number is."""
    derived = set[str]()
    # What starts with a star is a value from memory, and no longer an index.
    for name, value in re.findall(rf"({_NAME}) = (?!\(?\*)(.*);", text):
        is_derived = not derived.isdisjoint(re.findall(_NAME, value))
        if is_derived and re.fullmatch(rf"{_NAME} \* {_NAME}", value):
            return True
        if is_derived or f" {operator}" in value:
            derived.add(name)
    return False


def _require_lanes_along_memory(text: str) -> None:
    """These forms give right results, but slow kernels."""
    advice = "Write one loop over all the cells, or give `simd` to the inner loop alone."
    assert not re.search(r"omp simd.*collapse\(2", text), f"With `collapse(2)`, GCC uses one lane in 32. {advice}"
    # A loop is lowered to a jump back to an earlier label.
    has_inner_loop = re.search(r"(?s)omp simd.*(<D\.\d+>):.*goto \1", text)
    assert not has_inner_loop, f"`simd` is on an outer loop, so neighbouring lanes are a whole line apart. {advice}"
    body = text.partition("omp simd")[2]
    is_swapped = _picks_the_line("%", body) and not _picks_the_line("/", body)
    assert not is_swapped, (
        "The remainder picks the line, so neighbouring lanes are a whole line apart. Swap it with the quotient."
    )


@exercise
def target_rounds(language: str, device: str) -> Program:
    seen = _observe(build(source_of(language, "target"), *TARGET), language, device, ALL[:3])
    _require_every_level(seen.program, "sweep")
    text = seen.program.function("sweep")
    _require_lanes_along_memory(text)
    assert "reduction(max" in text, "All threads update `largest` at once. Use a reduction."
    for directive in re.findall("omp (?:parallel|simd).*", text):
        assert "reduction(max" in directive or "omp loop" in text, (
            "The reduction must be named on both loops, or the threads race."
        )
    _require_resident(seen)
    return seen.program


@exercise
def target_counts(language: str, device: str) -> Program:
    seen = _observe(build(source_of(language, "target"), *TARGET), language, device)
    _require_counts_on_the_gpu(seen)
    _require_every_level(seen.program, "count_bins")
    _require_lanes_along_memory(seen.program.function("count_bins"))
    return seen.program


@exercise
def command(text: str, language: str, device: str) -> None:
    """Build a copy of the lab with the command, so that no program from an earlier attempt counts."""
    folder = scratch()
    for name in ("main.c", "ink.h", "gpu.flags", language):
        (folder / name).symlink_to(LAB / name)
    (folder / "bin").mkdir()
    problem = "The command failed" if "gpu.flags" in text else "The command failed, perhaps since it lacks @gpu.flags"
    call(["bash", "-c", text], problem, folder=folder)
    program = Program(source_of(language, "target"), folder / "bin/target")
    assert program.path.exists(), "The command must write the program bin/target."
    assert re.search(r"-O([1-3]|fast)?(\s|$)", text), "Turn the optimiser on, with -O2."
    assert "-fopenmp" in text, "Without -fopenmp, the compiler takes the directives for comments."
    _observe(program, language, device, ALL[:3])
