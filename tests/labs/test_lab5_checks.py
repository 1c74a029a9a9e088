"""Each check of lab 5 accepts our answer and two others, and names the cause of two likely mistakes."""

import re
import runpy
import textwrap
from typing import NamedTuple

import pytest
from lab_sources import DEVICE, LABS, import_from_lab

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

IMPORTS = "import collections, math, torch, triton\nimport triton.language as tl\n"
SOLUTION = re.compile(r"    (?:###|//) BEGIN SOLUTION.*?END SOLUTION\n", re.S)


class Exercise(NamedTuple):
    """An answer is an edit of the lesson's cell: {old: new}, or a list of bodies to put in place of its solutions."""

    lesson: str
    module: str
    functions: tuple  # none if the answer is a file of CUDA C++
    right: dict
    wrong: dict  # by the message that each should get


# fmt: off
TILE_LOOPS = """
    for (int r = threadIdx.y; r < TILE; r += blockDim.y) {
        int row = min(int(blockIdx.y) * TILE + r, rows - 1), col = min(int(blockIdx.x * TILE + threadIdx.x), cols - 1);
        tile[AT(threadIdx.x, r)] = in[row * cols + col];
    }
    __syncthreads();
    int col = blockIdx.y * TILE + threadIdx.x;
    if (col >= rows) return;
    for (int r = threadIdx.y; r < TILE && blockIdx.x * TILE + r < cols; r += blockDim.y)
        out[(blockIdx.x * TILE + r) * rows + col] = tile[AT(r, threadIdx.x)];
"""


def flat_tile(size, place):
    return [f"    #define AT(r, c) ({place})\n    __shared__ float tile[{size}];{TILE_LOOPS}"]


EXERCISES = {
    "costs": Exercise("01_roofline", "roofline", ("add_cost", "linear_cost", "mlp_cost"), {
        "floats in a list": {"count, 3 * count * itemsize": "[1.0 * count, 3.0 * count * itemsize]"},
        "closed form": {
            "up[0] + relu[0] + down[0]": "tokens * hidden * (4 * width + 1)",
            "up[1] + relu[1] + down[1]": "2 * itemsize * (tokens * width + width * hidden + 2 * tokens * hidden)",
        },
    }, {
        "the result is written": {"3 * count": "2 * count"},
        "a multiplication and an addition": {"2 * tokens * inputs": "tokens * inputs"},
        "ReLU is a kernel too": {"+ relu[1] ": ""},
        "takes `itemsize` bytes": {"moved * itemsize": "moved"},
    }),
    "prediction": Exercise("01_roofline", "roofline", ("predict", "first_compute_bound"), {
        "by max": [
            'return max((1e3 * flops / peak, "compute"), (1e3 * moved / bandwidth, "memory"))',
            'return next((n for n in range(1, most + 1) if "compute" in predict(*cost(n), peak, bandwidth)), None)',
        ],
        "by intensity": {"computing_ms > moving_ms": "flops / moved >= peak / bandwidth"},
    }, {
        "milliseconds, not seconds": {"1e3 * ": ""},
        "slower of the two": {"return computing_ms,": "return computing_ms + moving_ms,"},
        "including `most`": {"most + 1": "most"},
    }),
    "models": Exercise("02_transpose", "transpose", ("sectors", "passes"), {
        "with a counter": [
            "return len({4 * i >> 5 for i in indices})",
            "return max(collections.Counter(i % 32 for i in set(indices)).values())",
        ],
        "with tensors": [
            "return len((torch.tensor(indices) // 8).unique())",
            "return (torch.tensor(indices).unique() % 32).bincount().max()",
        ],
    }, {
        "holds 8": {"index // 8": "index // 32"},
        "share one pass": {"set(indices)": "indices"},
    }),
    "tiled": Exercise("02_transpose", "transpose", (), {
        "turned on the way in": flat_tile("TILE * TILE", "(r) * TILE + (c)"),
        "already padded": {"[TILE][TILE]": "[TILE][TILE + 2]"},
    }, {
        "(?s)no __syncthreads.*answer.cu:10.*answer.cu:15": {"    __syncthreads();": ""},
        "out of bounds": {"if (row < cols && col < rows) ": ""},
        "swap both": {"= tile[x][y + i]": "= tile[y + i][x]"},
        "stores are not coalesced": {
            "row = left + y + i, col = top + x": "row = left + x, col = top + y + i", "tile[x][y + i]": "tile[y + i][x]"
        },
        "does not compile": {"int x =": "x ="},
    }),
    "conflict_free": Exercise("02_transpose", "transpose", (), {
        "rotated rows": flat_tile("TILE * TILE", "(r) * TILE + ((r) + (c)) % TILE"),
        "exclusive or": flat_tile("TILE * TILE", "(r) * TILE + ((r) ^ (c))"),
    }, {
        "still bank conflicts": {"[TILE][TILE + 1]": "[TILE + 1][TILE]"},
        "Try your layout": {"TILE + 1]": "TILE + 2]"},
    }),
    "softmax": Exercise("03_triton", "fusion", ("softmax_kernel",), {
        "a finite other": {'-float("inf")': "-60000.0"},
        "by the log of the sum": {
            "powers / tl.sum(powers, axis=0)": "tl.exp(x - tl.max(x, 0) - tl.log(tl.sum(powers, 0)))"
        },
    }, {
        "adds nothing to the sum": {'-float("inf")': "0.0"},
        "Subtract the row's maximum": {"x - tl.max(x, axis=0)": "x"},
        "wrote outside": {"axis=0), mask=col < cols)": "axis=0))"},
    }),
    "norm_forward": Exercise("03_triton", "fusion", ("norm_forward",), {
        "rsqrt": {"1 / tl.sqrt": "tl.rsqrt"},
        "masked afterwards": {", other=0.0": "", "x * x": "tl.where(valid, x * x / cols, 0.0)", ") / cols": ")"},
    }, {
        "divide by cols": {"/ cols": "/ BLOCK"},
        "overflow in 16 bits": {".to(tl.float32)": ""},
        "by the weights": {"x * s * w": "x * s"},
    }),
    "norm_backward": Exercise("03_triton", "fusion", ("norm_backward",), {
        "neighbouring rows": {
            "tl.range(program, rows, tl.num_programs(0), num_stages=3)":
                "range(rows * program // tl.num_programs(0), rows * (program + 1) // tl.num_programs(0))"
        },
        "multiplied out": {
            "s * (h - n * (tl.sum(h * n, axis=0) / cols))": "s * h - x * s * s * s * tl.sum(h * x) / cols"
        },
    }, {
        "all of a program's rows": {"dw += dy * n": "dw = dy * n"},
        "divide by cols": {"/ cols": "/ BLOCK"},
        "each must loop": {"program, rows, tl.num_programs(0)": "program, program + 1, 1"},
    }),
    "arrays": Exercise("04_stencil", "stencil", ("array_step",), {
        "copied first": {"new[0], new[-1] = old[0], old[-1]": "new[...] = old", "* 0.25": "/ 4"},
        "in place": {"(above + below + left + right) * 0.25": "above / 4\n    for part in (below, left, right):\n"
                     "        new[1:-1, 1:-1] += part / 4"},
    }, {
        "four edges are copied": {"new[:, 0], new[:, -1] = old[:, 0], old[:, -1]": ""},
        "assigning to the name": {"new[0], new[-1] = old[0], old[-1]": "new = old.copy()"},
        "mean of its four": {"old[1:-1, 2:]": "old[1:-1, 1:-1]"},
        "a loop over the points": [
            "new[...] = old\n"
            "for i in range(1, old.shape[0] - 1):\n"
            "    for j in range(1, old.shape[1] - 1):\n"
            "        new[i, j] = (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]) / 4"
        ],
    }),
    "cuda": Exercise("04_stencil", "stencil", (), {
        "square blocks": {"block(64, 4)": "block(16, 16)", "* 0.25f": "/ 4"},
        "a loop over the plate": ["""
            for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < rows * cols; i += gridDim.x * blockDim.x) {
                bool inside = i >= cols && i < (rows - 1) * cols && i % cols && (i + 1) % cols;
                next[i] = inside ? (old[i - 1] + old[i + 1] + old[i - cols] + old[i + cols]) / 4 : old[i];
            }""", "jacobi<<<8, 128>>>(old, next, rows, cols);"],
    }, {
        "out of bounds": {"if (row >= rows || col >= cols) return;": ""},
        "nothing wrote it": {"(rows + block.y - 1) / block.y": "max(rows / 4, 1)"},
        "is it launched": {"jacobi<<<grid, block>>>(old, next, rows, cols);": ""},
        "not coalesced": {
            "block(64, 4)": "block(32, 32)",
            "blockDim.x + threadIdx.x": "32 + threadIdx.y",
            "blockDim.y + threadIdx.y": "32 + threadIdx.x",
        },
        "1024 threads": {"block(64, 4)": "block(64, 64)"},
    }),
    "triton": Exercise("04_stencil", "stencil", ("jacobi",), {
        "two stores": {
            "result = tl.where(inner, total * 0.25, tl.load(here, mask=on_plate))":
                "tl.store(new_ptr + row * cols + col, total / 4, mask=inner)\n"
                "    on_plate = on_plate & ~inner\n    result = tl.load(here, mask=on_plate)"
        },
        "zeros elsewhere": {
            "on_plate & (row > 0)": "inner",
            "on_plate & (row < rows - 1)": "inner",
            "mask=inner": "mask=inner, other=0.0",
            "tl.where(inner, total * 0.25, tl.load(here, mask=on_plate))":
                "total / 4 + tl.load(here, mask=on_plate & ~inner, other=0.0)",
        },
    }, {
        "four edges are copied": {"result, mask=on_plate": "result, mask=inner"},
        "mean of its four": {"here - 1": "here + 1"},
    }),
    "bounds": Exercise("05_debugging", "debugging", (), {
        "a test in the loop": {"i < end": "i < first + 4 && i < count"},
        "one element each": [
            "int i = blockIdx.x * 64 + threadIdx.x;\nif (i < count) out[i] = i % cols > i / cols ? in[i] : 0;",
            "upper<<<rows * cols / 64 + 1, 64>>>(in, out, rows * cols, cols);",
        ],
    }, {
        "out of bounds": {"i < end": "i < first + 4 && i <= count"},
        "enough threads": {"(count + 3) / 4": "count / 4"},
    }),
    "race": Exercise("05_debugging", "debugging", (), {
        "two buffers": ["""
            __shared__ float sums[2][WIDTH];
            int t = threadIdx.x;
            float carried = 0;
            for (int col = t; col - t < cols; col += WIDTH) {
                int now = 0;
                __syncthreads();
                sums[0][t] = col < cols ? in[blockIdx.x * cols + col] : 0;
                __syncthreads();
                for (int gap = 1; gap < WIDTH; gap *= 2, now = 1 - now) {
                    sums[1 - now][t] = sums[now][t] + (t >= gap ? sums[now][t - gap] : 0);
                    __syncthreads();
                }
                if (col < cols) out[blockIdx.x * cols + col] = carried + sums[now][t];
                carried += sums[now][WIDTH - 1];
            }"""],
        "the barrier first": {
            "__syncthreads();  // the next": "// the next",
            "int col = start + t;": "int col = start + t; __syncthreads();",
        },
    }, {
        "no __syncthreads": {"__syncthreads();  // all have": "// all have"},
        "Race reported": {"__syncthreads();  // the next": "// the next"},
    }),
    "nan": Exercise("05_debugging", "debugging", ("safe_pair_loss",), {
        "a tiny addition": {"torch.linalg.vector_norm(a - b, dim=1)": "((a - b).square().sum(1) + 1e-8).sqrt()"},
        "cross entropy": {
            "torch.nn.functional.softplus(signed).mean()":
                "torch.nn.functional.binary_cross_entropy_with_logits(score, (~same).float())"
        },
    }, {
        "Two equal points": {"torch.linalg.vector_norm(a - b, dim=1)": "(a - b).square().sum(1).sqrt()"},
        "Distant points": {"torch.nn.functional.softplus(signed)": "signed.exp().log1p()"},
        "clamped or shifted": {"(signed)": "(signed.clamp(max=80))"},
    }),
}
# fmt: on
if DEVICE == "cpu":
    # Only the interpreter and the simulator can see these.
    EXERCISES["triton"].wrong["read outside"] = {"on_plate & (row > 0)": "on_plate"}
    EXERCISES["norm_forward"].wrong["read outside"] = {"w_ptr + col, mask=valid, other=0.0": "w_ptr + col"}
    EXERCISES["race"].wrong["inside an `if`"] = {"__syncthreads();  // all have": "if (t >= gap) __syncthreads();  //"}


def cases(kind, **more):
    return [
        pytest.param(name, label, edit, id=f"{name}: {label}")
        for name, exercise in EXERCISES.items()
        for label, edit in (more | getattr(exercise, kind)).items()
    ]


def edited_cell(name, edit):
    lesson = (LABS / "lab5" / f"{EXERCISES[name].lesson}.md").read_text()
    cells = re.findall(r"```\{code-cell\}\n(.*?)```", lesson, re.S)
    text = cells[next(index for index, cell in enumerate(cells) if f"\ncheck.{name}(" in cell) - 1]
    if isinstance(edit, list):
        bodies = iter(edit)
        return SOLUTION.sub(lambda _: textwrap.indent(next(bodies), "    ") + "\n", text)
    for old, new in edit.items():
        assert old in text
        text = text.replace(old, new)
    return text


def prepare(name, edit, folder):
    """Return a function that runs the check as the lesson does."""
    exercise, text = EXERCISES[name], edited_cell(name, edit)
    check = getattr(import_from_lab("lab5", f"src.checks.{exercise.module}"), name)
    if exercise.functions:
        # Triton reads a kernel's source from its file.
        (path := folder / "answer.py").write_text(IMPORTS + text)
        defined = runpy.run_path(str(path))
        arguments = [defined[function] for function in exercise.functions]
    else:
        (path := folder / "answer.cu").write_text(text.split("\n", 1)[1])
        arguments = [path]
    if "device" in check.__wrapped__.__annotations__:
        arguments.append(DEVICE)
    return lambda: check(*arguments)


@pytest.mark.parametrize(("name", "label", "edit"), cases("right", ours={}))
def test_a_right_answer_passes_and_is_kept(name, label, edit, tmp_path, capsys):
    solved = import_from_lab("lab5", "src.checks").solved
    solved.clear()
    prepare(name, edit, tmp_path)()
    assert capsys.readouterr().out.endswith("Correct.\n")
    assert solved[name]


# NumPy warns of the overflow that some mistakes cause in Triton's interpreter.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "message", "edit"), cases("wrong"))
def test_a_mistake_is_named_and_an_earlier_pass_forgotten(name, message, edit, tmp_path):
    solved = import_from_lab("lab5", "src.checks").solved
    solved[name] = "an earlier answer"
    run = prepare(name, edit, tmp_path)
    with pytest.raises(AssertionError, match=message):
        run()
    assert name not in solved


def test_every_check_in_the_lessons_is_tried_here():
    lessons = "".join(path.read_text() for path in (LABS / "lab5").glob("0[1-5]*.md"))
    assert sorted(re.findall(r":tags: \[check\]\ncheck\.(\w+)", lessons)) == sorted(EXERCISES)


def test_counters_are_simulated_where_the_site_denies_them(monkeypatch, capsys):
    counters, programs = (import_from_lab("lab5", f"src.{name}") for name in ("counters", "programs"))

    class Denied:
        def run(self, *arguments, under):
            raise programs.Fault("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission")

    monkeypatch.setattr(counters, "build", lambda path, on: Denied() if on == "cuda" else programs.build(path, on))
    found = counters.measure(programs.CUDA / "naive.cu", "cuda", 64)
    assert (found.origin, found.per_load, found.per_store) == ("simulated", 4, 32)
    assert "denies" in capsys.readouterr().out


def test_a_report_is_read_past_its_log_lines_units_and_separators():
    text = '==PROF== Connected\n"Kernel Name","a.sum","b.pct"\n"","sector","%"\n"f(int, int)","1,024","2.5"\n'
    assert import_from_lab("lab5", "src.counters").parse(text) == {"a.sum": 1024, "b.pct": 2.5}
