"""Find hard-coded paths, ports, hosts and Slurm options, disabled Jupyter tokens, and mismatched base images."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic, Severity
from bootcamp_build.folder import recipes
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import languages, quoting
from bootcamp_build.formats.text import folded
from bootcamp_build.model.cells import Cell

# A Slurm command and its own options, which end where the program that it runs begins.
_OPTION = r"-\w\s+[^\s-]\S*|--(?:account|time|job-name|qos|mem|gres|output|error|nodes|ntasks\S*)\s+[^\s-]\S*|-\S+"
_SLURM = rf"(?:#SBATCH|\b(?:sbatch|srun|salloc)\b)(?:\s+(?:{_OPTION}))*?\s+"
_SLURM_CLUES = ("sbatch", "srun", "salloc")
_COMMENT = re.compile(r"\s*(#(?!SBATCH)|//)")
_LONGEST_LINE = 5000
_NAME = r"""["']?[A-Za-z][\w,\[\]-]*(?![\w$(}>])"""
_PRIVATE_ROOTS = "home|Users|root|workspaces?|work|dli|content|kaggle|labs?|data|datasets|mnt|scratch|projects?|results"
_PRIVATE_ROOTS += "|lustre|gpfs|nfs|raid|opt|app|code|notebooks"


@dataclass(frozen=True)
class _LineRule:
    """A rule that matches single lines. `in_prose` searches Markdown too.

    The pattern is slow, so it is tried only on lines with one of the `clues`, in any case. Each match must hold one.
    """

    rule: str
    clues: tuple[str, ...]
    pattern: str
    problem: str
    fix: str
    severity: Severity = "warning"
    in_prose: bool = False
    unless: Callable[[str], object] = lambda text: False

    def has_clue(self, folded_text: str) -> bool:
        return any(clue in folded_text for clue in self.clues)


_LAUNCHER = r"\btorchrun\b|torch\.distributed\.(run|launch)\b"
_SEVERAL_NODES = rf"(?:--nnodes|{_SLURM}(?:--nodes|-N))[= ]?\s*[\"']?([2-9]|\d\d|\$\{{?SLURM_(JOB_NUM_|N)NODES)"


_PATTERNS = (
    _LineRule(
        "absolute-path",
        ("/", ":\\"),
        rf"""(?:^|(?<=[\s"'=(,]))(?P<it>/(?:{_PRIVATE_ROOTS})(?:/[^\s"'),;]*|(?=["'])(?!.*(?:get|route|post)\()))"""
        r"""|\bcd\s+(?P<cd>/(?!tmp|usr|dev|proc|etc|var)\w\S*)|(?P<drive>\b[A-Z]:\\+\w[^\s"']*)""",
        "{} is a path on one machine, or in one container",
        "write it relative to the notebook",
    ),
    _LineRule(
        "fixed-port",
        ("port", "localhost:", "127.0.0.1:", "0.0.0.0:", "endpoint"),
        r"""(?i)(?:(?:(?<![a-z])port(?:["']\]*\s*[= ]|\s*=)|[-_]port )\s*["']?"""
        r"|(?:localhost|127\.0\.0\.1|0\.0\.0\.0|endpoint[= ]\S+):)(?P<it>[1-9]\d{3,4})\b(?!\s*\+)",
        "port {} is fixed, so two people on one machine collide",
        "choose a free one when it runs",
    ),
    _LineRule(
        "fixed-host",
        ("master", "ssh", "//", "host", *_SLURM_CLUES),
        r"""(?i:master.addr)["'\]]*\s*[= ]\s*(?:["']|(?<=r )|(?<==))"""
        r"""(?!localhost|127\.)(?P<it>[a-z\d][\w.-]+)(?![\w(\[])"""
        rf"|{_SLURM}(?:--nodelist[= ]|-w ?)(?P<nodes>{_NAME})|\bssh\s+\w+@(?P<ssh>[a-z][\w.-]+)"
        r"|(?://|(?:ssh |//).*@|host\W{1,4})(?!127\.|0\.0\.0\.0)(?P<ip>\d+\.\d+\.\d+\.\d+)\b",
        "{} names a host of one cluster",
        "find it when it runs, or put it in a runner",
    ),
    _LineRule(
        "fixed-partition",
        _SLURM_CLUES,
        rf"{_SLURM}(?:--partition[= ]|-p ?)(?P<it>{_NAME})",
        "the partition {} belongs to one cluster",
        "put it in a runner, or let the user give it",
        in_prose=True,
    ),
    _LineRule(
        "total-gpus",
        _SLURM_CLUES,
        rf"{_SLURM}(?P<it>(?:--gpus[= ]|-G ?)(?:[a-z]\w*:)?(?:[2-9]|\d\d+))\b",
        "{} lets Slurm split the GPUs unevenly between nodes",
        "use --gpus-per-node",
        in_prose=True,
        unless=re.compile(r"(--nodes[= ]|\s-N ?)1(-1)?(?![\d-])").search,
    ),
    _LineRule(
        "one-gpu-a-task",
        _SLURM_CLUES,
        rf"{_SLURM}(?P<it>--gpus-per-task[= ](?:[a-z]\w*:)?1)\b",
        "with {}, torchrun sees one GPU, and its other ranks find none",
        "start one task on each node, with --gpus-per-node",
        in_prose=True,
        unless=lambda text: not re.search(_LAUNCHER, text) or re.search(r"--nproc[-_]per[-_]node[= ]1\b", text),
    ),
    _LineRule(
        "local-master",
        ("localhost", "127.0.0.1"),
        r"""(?i:master.addr|rdzv.endpoint)["'\]]*\s*[=, ]\s*["']?(?P<it>localhost|127\.0\.0\.1)\b""",
        "on several nodes, each would take {} for itself, and wait for the others in vain",
        'use the first node: $(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)',
        in_prose=True,
        unless=lambda text: not re.search(_SEVERAL_NODES, text),
    ),
    _LineRule(
        "token-off",
        (".token", "jupyter_token"),
        r"""(?P<it>\b\w*(?:App|IdentityProvider)\.token\s*=\s*(?:u?\\?["']\\?["'](?![\w$])|(?<==)(?=["',`]?(?:\s+-|\s*$|["'][,\]]))))"""
        r"""|(?P<variable>JUPYTER_TOKEN=(?:""|''))""",
        "{} turns Jupyter's token off, so anyone who can reach the port can run code",
        "remove it",
        severity="error",
        in_prose=True,
        unless=re.compile(r"""password\s*=\s*u?["']*(argon2|sha)""").search,
    ),
)


@rule({each.rule: each.severity for each in _PATTERNS})
def find_unportable_lines(tree: Tree) -> Iterator[Diagnostic]:
    for page in tree.workspace.pages.values():
        for cell in filter(tree.is_authors, page.cells):
            yield from _search(cell, [each for each in _PATTERNS if each.in_prose or cell.kind == "code"])
    for path in tree.workspace.files:
        is_recipe = recipes.is_recipe(path) or path.endswith((".yml", ".yaml"))
        is_script = languages.of_file(path) in ("python", "bash", "make") or "." not in posixpath.basename(path)
        if is_recipe or is_script:
            source = tree.source_of(path)
            if source and (text := tree.text(path)):
                # A container's own paths and ports are at home in its recipe.
                patterns = [each for each in _PATTERNS if not is_recipe or each.rule == "token-off"]
                yield from _search(Cell("code", source, tuple(enumerate(text.split("\n"), 1))), patterns)


@rule({"base-mismatch": "warning"})
def find_mismatched_bases(tree: Tree) -> Iterator[Diagnostic]:
    found = list(recipes.find_bases(tree))
    dockers = [base for base in found if base.is_dockerfile]
    for base in (base for base in found if not base.is_dockerfile):
        beside = [each for each in dockers if posixpath.dirname(each.path) == posixpath.dirname(base.path)]
        peers = beside or (dockers if len({each.path for each in dockers}) == 1 else [])
        if peers and all(base.image != each.image for each in peers):
            source = tree.source_of(base.path)
            if source:
                problem = f"this builds on {base.image}, but {peers[-1].path} on {peers[-1].image}"
                yield Diagnostic(source, base.line, problem, "use one base for both", "base-mismatch")


def _search(cell: Cell, patterns: list[_LineRule]) -> Iterator[Diagnostic]:
    """Report the first match of each rule in a cell or a file."""
    text = folded(cell.text)
    possible = [each for each in patterns if each.has_clue(text)]
    lines = [(index, line, folded(line)) for index, line in _logical_lines(cell)] if possible else []
    for each in possible:
        for index, line, folded_line in lines:
            found = re.search(each.pattern, line) if each.has_clue(folded_line) else None
            if found and not each.unless(cell.text) and not _only_warns(cell, each, line):
                what = quoting.code_span(next(filter(None, found.groups())).strip("\"' "))
                yield cell.finding(each.problem.format(what), each.fix, each.rule, index)
                break


def _only_warns(cell: Cell, line_rule: _LineRule, line: str) -> bool:
    """Prose may name the token's option only to warn of it."""
    is_a_command = re.search(r"(?i)jupyter[ -](lab|note|serv)", line)
    return cell.kind != "code" and line_rule.rule == "token-off" and not is_a_command


def _logical_lines(cell: Cell) -> Iterator[tuple[int, str]]:
    """Yield each line after its index, joining continued lines and skipping comments."""
    index = 0
    for line in re.split(r"(?<!\\)\n", cell.text):
        if len(line) < _LONGEST_LINE and not (cell.kind == "code" and _COMMENT.match(line)):
            yield index, line.replace("\\\n", " ")
        index += 1 + line.count("\n")
