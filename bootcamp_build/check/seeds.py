"""Find unseeded random numbers, in cells and in the scripts that they run."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder import code
from bootcamp_build.folder.tree import Notebook, Tree

# For each library: what draws, what seeds, and what to write.
_LIBRARIES = {
    "random": (r"random\.(?!seed|Random|SystemRandom|[gs]etstate)\w+", r"random\.seed", "random.seed"),
    "NumPy": (r"numpy\.random\.(?!seed|default_rng|[gs]et_state)[a-z]\w*", r"numpy\.random\.seed", "np.random.seed"),
    "CuPy": (r"cupy\.random\.(?!seed|default_rng)[a-z]\w*", r"cupy\.random\.seed", "cupy.random.seed"),
    "PyTorch": (
        r"torch\.(rand(n|int|perm)?(_like)?|normal|bernoulli|multinomial|utils\.data\.random_split"
        r"|nn\.(Linear|Conv\w+|Embedding|Dropout\w*|LSTM|GRU|Transformer\w*))",
        r"torch\.(\w+\.)?manual_seed(_all)?",
        "torch.manual_seed",
    ),
    "TensorFlow": (
        r"tensorflow\.random\.(normal|uniform|shuffle|truncated_normal)|(tensorflow\.)?keras\.layers\.(Dense|Conv\w+)",
        r"tensorflow\.(\w+\.)*(set_seed|set_random_seed)",
        "tf.random.set_seed",
    ),
}
_SEEDS_ALL = r"labkit\.start|(?!tensorflow\.(random|compat)).*\b(seed_everything|set_(random_)?seeds?|set_determinism)"
_GENERATOR = r"(numpy|cupy)\.random\.(default_rng|RandomState)|random\.Random"


@rule({"unseeded": "warning"})
def find_unseeded_draws(tree: Tree) -> Iterator[Diagnostic]:
    for notebook in tree.notebooks:
        nodes = [node for each in notebook.codes for node in each.nodes]
        ran = list(notebook.scripts.values()) if any(each.hides_names for each in notebook.codes) else []
        for call, problem, fix in _find_unseeded_calls(tree, nodes, posixpath.dirname(notebook.page.path), ran):
            cell = next(each.cell for each in notebook.codes if call in each.nodes)
            yield cell.finding(problem, fix, "unseeded", call.lineno - 1)
        yield from _check_scripts(tree, notebook)


def _check_scripts(tree: Tree, notebook: Notebook) -> Iterator[Diagnostic]:
    """Check the scripts that a notebook runs. Its seed does not reach them, unless it runs them with %run."""
    in_kernel = " ".join(shell.text for each in notebook.codes for shell in each.shell if shell.is_magic)
    for path, text in notebook.scripts.items():
        around = [each.python for each in notebook.codes] if posixpath.basename(path) in in_kernel else []
        writer = next((each.cell for each in notebook.codes if each.writes and each.body == text), None)
        for call, problem, fix in _find_unseeded_calls(tree, code.nodes_of(text), posixpath.dirname(path), around):
            if writer:
                yield writer.finding(problem, fix, "unseeded", call.lineno)
            else:
                yield Diagnostic(tree.source_of(path) or path, call.lineno, problem, fix, "unseeded")


def _find_unseeded_calls(
    tree: Tree, nodes: Sequence[ast.AST], folder: str, also: Sequence[str]
) -> Iterator[tuple[ast.Call, str, str]]:
    calls = list(code.find_calls(nodes))
    for name, call in calls:
        if not call.args and not call.keywords and re.fullmatch(_GENERATOR, name):
            yield call, f"{name}() has no seed, and no other seed reaches it", "give it one"
    if tree.is_seeded:
        return
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    helpers = [tree.text(posixpath.join(folder, f"{name.replace('.', '/')}.py")) for name in modules]
    texts = [text for text in (*helpers, *also) if text and "seed" in text]
    others = code.find_calls([node for text in texts for node in code.nodes_of(text)])
    with_a_value = {name for name, call in (*calls, *others) if call.args or call.keywords or "seed" not in name[-5:]}
    for library, (draws, seeds, advice) in _LIBRARIES.items():
        if not any(re.fullmatch(f"{seeds}|{_SEEDS_ALL}", name) for name in with_a_value):
            own = ("generator", "seed")
            found = (c for n, c in calls if re.fullmatch(draws, n) and not any(k.arg in own for k in c.keywords))
            first = next(found, None)
            if first:
                yield first, f"{library} draws random numbers here, and is never seeded", f"call {advice} first"
