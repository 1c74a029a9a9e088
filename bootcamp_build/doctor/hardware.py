"""Check the GPUs: their model, their modes, their errors and their links."""

import re
from collections.abc import Callable, Iterator, Sequence

from bootcamp_build.doctor import smi
from bootcamp_build.doctor.finding import Finding, Status, last_line
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.gpu import known_errors
from bootcamp_build.labkit.tiers import describe_gpus
from bootcamp_build.labkit.topology import gpu_links

_CHECKS = ("capability", "memory", "mig", "persistence", "ecc", "clocks", "topology", "fabric")
_FP8_FROM = 8.9
_FEWEST_USUAL_LANES = 8
_UNKNOWN = re.compile(r"|None|\[?N/A\]?|.*deprecated.*")
_RESTART_FABRIC = (
    "end all GPU jobs, then: systemctl stop nvidia-fabricmanager; nvidia-smi -r; systemctl start nvidia-fabricmanager"
)


def findings(facts: Facts, granted: int = 0) -> Iterator[Finding]:
    """Check a node's driver and GPUs. `granted` is the number of GPUs that the scheduler counts."""
    report = smi.parse(facts.command_results.get("smi", (0, ""))[1])
    yield _driver(facts, report, granted)
    if not facts.machine.gpus and not report.cards:
        yield from (Finding(check, "skipped", "no GPU") for check in _CHECKS)
        return
    yield from _inventory(facts, granted)
    if report.cards:
        yield from _modes(report.cards)
    yield _ecc(report.cards)
    yield _clocks(report.cards)
    yield _topology(facts, report.cards)
    yield from _fabric(facts, report)


def _driver(facts: Facts, report: smi.SmiQuery, granted: int) -> Finding:
    if "smi" not in facts.command_results:
        has_gpus = granted or any(re.fullmatch(r"/dev/nvidia\d+", path) for path in facts.files)
        fix = "for the full lessons, use a machine with an NVIDIA GPU and its driver, and put nvidia-smi on PATH"
        status: Status = "error" if has_gpus else "warning"
        return Finding("driver", status, "nvidia-smi is not on PATH, so no GPU is seen", fix)
    text = facts.command_results["smi"][1]
    known = known_errors.explain(text)
    if known:
        return Finding("driver", "error", known.cause, known.fix)
    driver = report.driver or "".join(gpu.driver for gpu in facts.machine.gpus[:1])
    if not driver:
        return Finding("driver", "error", f"nvidia-smi fails: {last_line(text)}", "see `dmesg | grep NVRM` for why")
    return Finding("driver", "ok", driver + (f", for CUDA up to {report.cuda}" if report.cuda else ""))


def _inventory(facts: Facts, granted: int) -> Iterator[Finding]:
    gpus = facts.machine.gpus
    if not gpus:
        yield Finding("gpus", "warning", "CUDA_VISIBLE_DEVICES hides every GPU", "unset it")
        return
    if len(gpus) < granted:
        fix = "look for a lost GPU with `dmesg | grep Xid`, and compare gres.conf with `nvidia-smi -L`"
        yield Finding("gpus", "error", f"{describe_gpus(gpus)}, where Slurm counts {granted}", fix)
    else:
        yield Finding("gpus", "ok", describe_gpus(gpus))
    least = min((gpu.capability for gpu in gpus), key=float)
    has_fp8 = float(least) >= _FP8_FROM
    yield Finding("capability", "ok", f"compute capability {least}, {'with' if has_fp8 else 'without'} FP8")


def _modes(cards: Sequence[smi.GpuInfo]) -> Iterator[Finding]:
    def mib(card: smi.GpuInfo, key: str) -> int:
        return int(re.sub(r"\D", "", card.get(f"fb memory usage/{key}", "")) or 0)

    taken = _gpus_where(cards, lambda card: mib(card, "used") > max(1024, mib(card, "total") / 10))
    if taken:
        yield Finding("memory", "warning", f"other processes hold memory on {taken}", "see whose, with nvidia-smi")
    else:
        yield Finding("memory", "ok", f"{min(mib(card, 'total') for card in cards):,} MiB on each GPU, nearly all free")

    pending = _gpus_where(cards, lambda card: card.get("mig mode/current") != card.get("mig mode/pending"))
    if pending:
        yield Finding("mig", "warning", f"MIG will change at the next reset of {pending}", "reset it before the class")
    elif split := _gpus_where(cards, lambda card: card.get("mig mode/current") == "Enabled"):
        fix = "that suits a seat on each slice; for lessons on several GPUs, turn it off with nvidia-smi -mig 0"
        yield Finding("mig", "warning", f"MIG is on for {split}, so NCCL cannot join them", fix)
    else:
        yield Finding("mig", "ok", "off")

    off = _gpus_where(cards, lambda card: card.get("persistence mode") == "Disabled")
    if off:
        fix = "run `systemctl enable --now nvidia-persistenced`, or `nvidia-smi -pm 1`"
        yield Finding("persistence", "warning", f"off on {off}, so each program waits for the driver to load", fix)
    else:
        yield Finding("persistence", "ok", "on")
    exclusive = _gpus_where(cards, lambda card: re.match("Exclusive|Prohibited", card.get("compute mode", "")))
    if exclusive:
        yield Finding("compute-mode", "warning", f"seats cannot share {exclusive}", "run `nvidia-smi -c DEFAULT`")


def _ecc(cards: Sequence[smi.GpuInfo]) -> Finding:
    fatal = (
        "remapped rows/remapping failure occurred|ecc errors/(aggregate/sram threshold exceeded|unrepairable memory)"
    )
    recent = r"ecc errors/volatile/(\w+ uncorrectable.*|double bit/total)"
    reset = "end its jobs, and reset it with nvidia-smi -r or a reboot"
    found = _gpus_where(cards, lambda card: smi.has_value(card, fatal, "Yes"))
    if found:
        return Finding("ecc", "error", f"the memory of {found} is beyond repair", "take it out of use, and replace it")
    found = _gpus_where(cards, lambda card: smi.total(card, recent))
    if found:
        return Finding("ecc", "error", f"{found} had uncorrectable ECC errors since the driver was loaded", reset)
    found = _gpus_where(cards, _wants_reset)
    if found:
        return Finding("ecc", "warning", f"the driver asks for a reset of {found}", reset)
    found = _gpus_where(cards, lambda card: card.get("ecc mode/current") == "Disabled")
    if found:
        return Finding("ecc", "warning", f"off on {found}, so errors go unseen", "run `nvidia-smi -e 1`, and reboot")
    if not any(card.get("ecc mode/current") == "Enabled" for card in cards):
        return Finding("ecc", "skipped", "the driver reports no ECC")
    return Finding("ecc", "ok", "no uncorrectable errors")


def _wants_reset(card: smi.GpuInfo) -> bool:
    pending = "remapped rows/pending|retired pages/pending.*|ecc errors/.* repair pending|gpu reset status/.*"
    return smi.has_value(card, pending, "Yes") or not _UNKNOWN.fullmatch(card.get("gpu recovery action", ""))


def _clocks(cards: Sequence[smi.GpuInfo]) -> Finding:
    slow = _gpus_where(cards, lambda card: smi.has_value(card, r"clocks \w+ reasons/.*slowdown", "Active"))
    if slow:
        return Finding("clocks", "warning", f"heat or power slows {slow}", "check the cooling and the power supply")

    def lanes(card: smi.GpuInfo, key: str = "current") -> int:
        return int(re.sub(r"\D", "", card.get(f"pci/gpu link info/link width/{key}", "")) or 0)

    # Some cloud machines give every card 8 lanes of its 16.
    usual = max([_FEWEST_USUAL_LANES, *map(lanes, cards)])
    narrow = _gpus_where(cards, lambda card: 0 < lanes(card) < min(usual, lanes(card, "max")))
    if narrow:
        return Finding("clocks", "warning", f"the PCIe link of {narrow} is narrower than it can be", "check its slot")
    return Finding("clocks", "ok", "no slowdown") if cards else Finding("clocks", "skipped", "the driver reports none")


def _topology(facts: Facts, cards: Sequence[smi.GpuInfo]) -> Finding:
    try:
        links = gpu_links(facts.output("topology"))
    except ValueError:
        return Finding("topology", "skipped", "`nvidia-smi topo -m` shows no table here")
    kinds = sorted({link for row in links for link in row} - {"X"})
    counts = [sum(int(link[2:]) for link in row if re.fullmatch(r"NV\d+", link)) for row in links]
    has_mig = any(card.get("mig mode/current") == "Enabled" for card in cards)
    if len(set(counts)) > 1 and not has_mig:
        fewer = ", ".join(str(index) for index, count in enumerate(counts) if count == min(counts))
        fix = "see which are inactive with `nvidia-smi nvlink -s`"
        return Finding("topology", "warning", f"GPU {fewer} has fewer NVLinks than the others", fix)
    interconnect = "one GPU" if len(links) == 1 else "NVLink" if any(counts) else "PCIe only"
    return Finding("topology", "ok", interconnect + (f" ({', '.join(kinds)})" if kinds else ""))


def _fabric(facts: Facts, report: smi.SmiQuery) -> Iterator[Finding]:
    def state(card: smi.GpuInfo) -> str:
        found = card.get("fabric/state", "")
        is_unknown = _UNKNOWN.fullmatch(found) or found == "Not Supported"
        return "" if is_unknown else f"{found}, {card.get('fabric/status')}"

    states = set(map(state, report.cards)) - {""}
    if not states and not any("nvswitch" in path for path in facts.files):
        yield Finding("fabric", "skipped", "no NVSwitch")
        return
    version = "".join(re.findall(r"\d+(?:\.\d+)+", facts.output("fabric manager"))[:1])
    # A GPU still reports Completed after the service has died, and an A100 reports no state.
    is_stopped = version and facts.command_results.get("fabric service", (0, ""))[1] in ("inactive", "failed")
    problems = []
    if version and report.driver and version != report.driver:
        fix = f"install nvidia-fabricmanager {report.driver}; {_RESTART_FABRIC}"
        problems.append((f"the fabric manager is {version}, but the driver is {report.driver}", fix))
    waiting = _gpus_where(report.cards, lambda card: state(card) not in ("", "Completed, Success"))
    if waiting:
        seen = "; ".join(sorted(states - {"Completed, Success"}))
        problems.append((f"{waiting} has not joined the NVSwitch fabric (state and status: {seen})", _RESTART_FABRIC))
    if is_stopped:
        problems.append(("the fabric manager is not running", _RESTART_FABRIC))
    if problems:
        yield from (Finding("fabric", "error", *problem) for problem in problems)
    elif not states and not version:
        fix = "on the host, run `systemctl status nvidia-fabricmanager`"
        yield Finding("fabric", "warning", "there are NVSwitches, but no fabric manager is in sight", fix)
    else:
        evidence = (["every GPU has joined"] if states else []) + ([f"fabric manager {version}"] if version else [])
        yield Finding("fabric", "ok", "; ".join(evidence))


def _gpus_where(cards: Sequence[smi.GpuInfo], matches: Callable[[smi.GpuInfo], object]) -> str:
    found = [str(index) for index, card in enumerate(cards) if matches(card)]
    return "every GPU" if len(found) == len(cards) > 1 else f"GPU {', '.join(found)}" if found else ""
