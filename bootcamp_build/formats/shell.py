"""Parse shell with tree-sitter, and correct the places where its grammar departs from the shell's."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_SIMPLE = {
    "command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments", "test_command",
}  # fmt: skip
_CHAINS = {"list", "pipeline", "negated_command", "redirected_statement"}
_COMPOUND = {
    "compound_statement", "subshell", "if_statement", "case_statement", "while_statement", "for_statement",
    "c_style_for_statement", "function_definition",
}  # fmt: skip
_KEYWORDS = {"then", "else", "elif", "fi", "do", "done", "esac", "}"}
CLAUSES = {"do_group", "elif_clause", "else_clause", "case_item"}
SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_RUN_THEIR_ARGUMENTS = {"command", "env", "git", "sudo", "xargs"}


@dataclass
class ShellCommand:
    """One stage of a pipeline: a simple or a compound command, with its redirections."""

    node: Node
    redirects: list[Node]

    @property
    def span(self) -> tuple[int, int]:
        return self.node.start_byte, [self.node, *self.redirects][-1].end_byte

    @property
    def is_simple(self) -> bool:
        # The grammar takes `((n++))` for a compound statement.
        return self.node.type not in _COMPOUND or self.node.children[0].type == "(("

    @property
    def words(self) -> list[str]:
        """Return the name and the arguments. A test's name is its bracket, and other kinds have no words."""
        name = self.node.child_by_field_name("name") if self.node.type == "command" else None
        if name:
            return [text(each).strip("'\"") for each in (name, *self.node.children_by_field_name("argument"))]
        is_test = self.is_simple and self.node.type in ("test_command", "compound_statement")
        return [self.node.children[0].type] if is_test else []

    @property
    def name(self) -> str:
        return next(iter(self.words), "")

    @property
    def program(self) -> str:
        """Return the name without its folder, and look past `sudo` and its like."""
        words = [os.path.basename(word) for word in self.words if "=" not in word and not word.startswith("-")]
        return next((word for word in words if word not in _RUN_THEIR_ARGUMENTS), "")


@dataclass
class Pipeline:
    """`operator` is the `&&` or `||` that follows, if any."""

    stages: list[ShellCommand]
    is_negated: bool = False
    operator: str = ""


@dataclass
class Statement:
    node: Node
    pipelines: list[Pipeline]

    @property
    def ampersand(self) -> Node | None:
        following = self.node.next_sibling
        return following if following and following.type == "&" else None


class Script:
    """A parsed script. The tree is that of a copy with awkward parts blanked, so its offsets hold for `source`."""

    def __init__(self, source: bytes, has_time_keyword: bool) -> None:
        # The grammar misreads `<<<` after another redirection, and takes the gap in `a` `b` for a substitution.
        self.source = source
        self._copy = bytearray(source.replace(b"<<<", b"<  ").replace(b"` `", b"`_`") + b"\n")
        self.unclosed_here_document: int | None = None
        # By the offset of each `<<`, the substitutions in its document.
        self.here_documents: dict[int, list[Node]] = {}
        while True:
            self.root = Parser(_BASH).parse(bytes(self._copy)).root_node
            self.nodes = list(walk(self.root))
            if not (self._blank_here_document() or self._end_lines() or (has_time_keyword and self._blank_time())):
                break

    @property
    def is_understood(self) -> bool:
        """Tell whether the statements are known. A fault inside one simple command does not hide them."""
        has_stray_keyword = any(node.type == "command_name" and text(node) in _KEYWORDS for node in self.nodes)
        return not (has_stray_keyword or any(node.is_error or node.is_missing for node in walk(self.root, _SIMPLE)))

    def line_at(self, offset: int) -> int:
        return self.source.count(b"\n", 0, offset) + 1

    def _blank(self, start: int, end: int) -> None:
        self._copy[start:end] = b" " * (end - start)

    def _blank_here_document(self) -> bool:
        """Turn the first `<<WORD` into `< WORD`, since the grammar misreads much of what may follow on its line."""
        word = next((node for node in self.nodes if node.type == "heredoc_start"), None)
        if not word or not word.parent:
            return False
        operator = word.prev_sibling
        if not operator:
            return False
        delimiter = text(word).split(";")[0].split(")")[0].translate(dict.fromkeys(b"'\"\\")).encode()
        start = self._copy.index(b"\n", word.start_byte)
        while self._copy[start - 1 : start] == b"\\" and start + 1 < len(self._copy):
            start = self._copy.index(b"\n", start + 1)
        end = start
        for line in self._copy[start + 1 :].split(b"\n"):
            end += len(line) + 1
            if (line.lstrip(b"\t") if operator.type == "<<-" else line) == delimiter:
                break
        else:
            self.unclosed_here_document = operator.start_byte
            end = len(self._copy) - 1
        inside = (node for node in walk(word.parent, stop=SUBSTITUTIONS) if start < node.start_byte < end)
        self.here_documents[operator.start_byte] = [node for node in inside if node.type in SUBSTITUTIONS]
        self._blank(operator.start_byte + 1, operator.end_byte)
        self._blank(start, end)
        return True

    def _end_lines(self) -> bool:
        """Put `;` where a command has swallowed the next line, as the grammar lets it do after a long pipeline."""
        before = bytes(self._copy)
        for node in self.nodes:
            if node.type in (
                "command",
                "declaration_command",
                "unset_command",
                "file_redirect",
                "redirected_statement",
            ):
                parts = [child for child in node.children if child.type != "comment"]
                for left, right in pairwise(parts):
                    gap = before[left.end_byte : right.start_byte + 1].replace(b"\\\n", b"  ")
                    if b"\n" in gap and left.type != "ERROR":
                        self._copy[left.end_byte] = ord(";")
                        break
        return self._copy != before

    def _blank_time(self) -> bool:
        """Blank `time` and `time -p`, which the grammar takes for a program."""
        names = [node for node in self.nodes if node.type == "command_name" and node.text == b"time"]
        for name in names:
            option = name.next_sibling
            self._blank(name.start_byte, (option if option and option.text == b"-p" else name).end_byte)
        return bool(names)


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def walk(node: Node, stop: set[str] | None = None) -> Iterator[Node]:
    """Yield a node and all below it, in order, but nothing below the types in `stop`."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if not stop or node.type not in stop:
            pending += reversed(node.children)


def statements(block: Node) -> list[Statement]:
    """Return the statements directly inside a script, substitution, compound command or clause."""
    header = [each for field in ("initializer", "update") for each in block.children_by_field_name(field)]
    nodes = (node for node in block.children if node.type in _SIMPLE | _CHAINS | _COMPOUND and node not in header)
    return [Statement(node, _pipelines(node)) for node in nodes]


def commands_in(block: Node) -> Iterator[ShellCommand]:
    """Yield the commands directly inside a block and its clauses, in order, even where the grammar is lost."""
    own = {statement.node: statement for statement in statements(block)}
    for child in block.children:
        if child in own:
            yield from (stage for pipeline in own[child].pipelines for stage in pipeline.stages)
        elif child.type in CLAUSES or child.is_error:
            yield from commands_in(child)


def _pipelines(statement: Node) -> list[Pipeline]:
    """Group a statement's commands by its operators. The tree nests them wrongly around `!` and redirections."""
    pipelines = [Pipeline([])]
    pending = [statement]
    while pending:
        node = pending.pop()
        last = pipelines[-1]
        if node.type in _CHAINS and node.children[0].type != "file_redirect":
            pending += reversed(node.children)
        elif node.type in ("&&", "||"):
            last.operator = node.type
            pipelines.append(Pipeline([]))
        elif node.type == "!":
            last.is_negated = True
        elif node.type == "file_redirect":
            last.stages[-1].redirects.append(node)
        elif node.is_named and node.type != "comment":
            last.stages.append(ShellCommand(node, []))
    return pipelines
