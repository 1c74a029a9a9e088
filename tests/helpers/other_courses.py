"""Small repositories, laid out as public courses are. Each starter fails, and each answer has `the_secret` in it."""

import base64

from support import cell, front, notebook_json

SECRET = "the_secret"
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgBQAABwAGgM1iigAAAABJRU5ErkJggg==")
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
STARTER = "def double(x):\n    raise NotImplementedError  # TODO"
SOLVED = f"def double(x):\n    {SECRET}_of_doubling = x + x\n    return {SECRET}_of_doubling"
CHECK = "assert double(2) == 4"
ON_COLAB = "import os\nif os.getenv('COLAB_RELEASE_TAG'):\n    !pip install a-package-for-colab"
KERNEL = front("jupytext: {text_representation: {format_name: myst}}\nkernelspec: {name: python3}")


def badge(path):
    address = f"https://colab.research.google.com/github/org/course/blob/main/{path}"
    return f"[![Colab](https://colab.research.google.com/assets/colab-badge.svg)]({address})"


def _exercise(title, code, up):
    return notebook_json(
        f"md:## {title}\n![plot]({up}images/plot.png)", ON_COLAB, f"open('{up}../data/n.txt').read()", code, CHECK
    )


TWIN_NOTEBOOKS = {
    "README.md": f"# Arrays\n\n{badge('basics/02_sums.ipynb')} {badge('basics/01_doubling.ipynb')}\n"
    f"{badge('kernels/01_launch.ipynb')}",
    "Dockerfile": "FROM python:3.12-slim\nCOPY requirements.txt /tmp/\nENV MODE=class\n"
    "RUN apt-get update && apt-get install -y tree && \\\n    pip install -r /tmp/requirements.txt\n",
    "requirements.txt": "numpy==2.1.0  # arrays\n",
    "data/n.txt": "7",
    "basics/images/plot.png": LFS_POINTER,
    "basics/01_doubling.ipynb": _exercise("Doubling", STARTER, ""),
    "basics/solutions/01_doubling__SOLUTION.ipynb": _exercise("Doubling - SOLUTION", SOLVED, "../"),
    "basics/02_sums.ipynb": notebook_json('md:<img src="gone.png" alt="banner">', "md:### Sums", "sum([1, 2])"),
    "kernels/01_launch.ipynb": notebook_json("md:## Launching", "open('../data/n.txt').read()"),
    "kernels/02_julia.ipynb": notebook_json("println(1)", metadata={"kernelspec": {"language": "julia"}}),
    "archived/old.ipynb": notebook_json("md:# Old", "1"),
}
TWIN_SCRIPTS = {
    "Start_Here.ipynb": notebook_json("md:# Scripts\n[One](lab/one.ipynb)"),
    "lab/one.ipynb": notebook_json("md:# One\nEdit [it](code/double.py).", "!python code/double.py"),
    "lab/code/double.py": f"{STARTER}\n{CHECK}\n",
    "lab/code/double_solution.py": f"{SOLVED}\n{CHECK}\n",
}


def _twin_folders(solved):
    return {
        "task1/task.ipynb": notebook_json("md:## Task", "!cd Sources && python double.py"),
        "task1/Sources/double.py": f"{STARTER}\n{CHECK}\n",
        f"task1/{solved}/double.py": f"{SOLVED}\n{CHECK}\n",
    }


LOADED = {
    "notebooks/one.ipynb": notebook_json("md:# One", STARTER, "# %load solutions/double.py\nold_answer = 1", CHECK),
    "notebooks/two.ipynb": notebook_json("md:# Two", "# Your code here", "%load solutions/double.py", CHECK),
    "notebooks/solutions/double.py": SOLVED,
}
JUPYTER_BOOK = {
    "book/_config.yml": "title: Lectures\nauthor: The lecturers\nbibtex_bibfiles: [works.bib]\n",
    "book/_toc.yml": "format: jb-book\nroot: intro\nparts:\n- caption: First steps\n  chapters: [{file: z/rates}]\n"
    "- caption: Further\n  chapters: [{file: a/more}]\n",
    "book/works.bib": "@book{law, author={Ada Example}, title={Rates}, publisher={Press}, year={1967}}\n",
    "book/intro.md": "# Welcome\n\nGo to [rates](z/rates), or [the clock](clock).\n\n```{tableofcontents}\n```\n",
    "book/z/rates.md": KERNEL + "(clock)=\n# Rates\n\n```{figure} /images/a.png\n:name: fig-a\nA clock\n```\n\n"
    "```{exercise-start}\n:label: ex\n```\nDouble it {cite}`law`.\n```{exercise-end}\n```\n\n"
    f"```{{solution-start}} ex\n:class: dropdown\n```\n{cell(SOLVED)}{cell(CHECK)}```{{solution-end}}\n```\n",
    "book/a/more.ipynb": notebook_json(
        "md:# More\nSee {numref}`fig-a` in {doc}`../z/rates`.\n\n```{bibliography}\n```", "print(1)"
    ),
    "book/images/a.png": PNG,
}
LAYOUTS = {
    "twin-notebooks": TWIN_NOTEBOOKS,
    "twin-scripts": TWIN_SCRIPTS,
    "solutions-beside-sources": _twin_folders("Solutions"),
    "solution-inside-sources": _twin_folders("Sources/SOLUTION"),
    "loaded": LOADED,
    "jupyter-book": JUPYTER_BOOK,
}
