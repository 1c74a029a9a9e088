"""Assemble each page of the course: the lessons, a README for each lab, and start_here."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from bootcamp_build.backends import engines
from bootcamp_build.book import lessons
from bootcamp_build.book.myst.blocks import trim
from bootcamp_build.book.myst.cells import parse_cells
from bootcamp_build.book.myst.convert import flattened
from bootcamp_build.formats import markdown, quoting
from bootcamp_build.labkit._notebook.jupyter import tier_line
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.book import GUIDE_PAGE, START_PAGE, Book, Lab, Lesson, one_of_each
from bootcamp_build.model.cells import Cell, Edition
from bootcamp_build.model.pages import Page
from bootcamp_build.model.parameters import parameters_cell_index
from bootcamp_build.render.recorded import with_recorded_outputs

_MAX_LISTED_FILES = 40
_NO_NAVIGATION = dict.fromkeys(("previous", "next", "contents"))


def assemble(book: Book, edition: Edition, has_sidebar: bool = False) -> list[Page]:
    """With a sidebar to lead the way, only a page's footer links to its neighbours."""
    pages = [_start_page(book), _guide(book)]
    neighbours = {}
    for variant in {lesson.variant_name for lesson in book.lessons}:
        chain = [None, *one_of_each(book.lessons, variant), None]
        for before, lesson, after in zip(chain, chain[1:], chain[2:], strict=False):
            if lesson and lesson.variant_name == variant:
                neighbours[lesson.id] = (before, after)
    for lab in book.labs:
        pages.append(_readme(book, lab, edition))
        pages += [
            _lesson_page(book, lab, lesson, edition, neighbours[lesson.id], has_sidebar) for lesson in lab.lessons
        ]
    return pages


def _from_template(book: Book, name: str, id: str, **context: object) -> Cell:
    text = book.template(name, **context)
    return flattened([Cell.of("markdown", book.templates.file_name(name), text, f"bootcamp-{id}")])[0]


def _navigation(
    book: Book,
    page: str,
    lab: Lab | None = None,
    previous: Lesson | None = None,
    following: Lesson | None = None,
    variant: str = "",
) -> dict[str, object]:
    """Return the template variables that every page has."""

    def step_to(lesson: Lesson) -> dict[str, object]:
        # A reader who is in a variant stays in it. Any other must choose.
        choice = [] if variant == lesson.variant_name else book.lab_of(lesson).variants_of(lesson)
        return {"title": lesson.title, "url": markdown.url_from(page, lesson.path), "switch": _switch(choice, page)}

    before, after = (step_to(each) if each else None for each in (previous, following))
    contents = None if page == START_PAGE else markdown.url_from(page, START_PAGE)

    def switch_for(lesson: Lesson) -> str:
        return _switch(book.lab_of(lesson).variants_of(lesson), page)

    return {"lab": lab, "lesson": None, "previous": before, "next": after, "contents": contents, "switch": switch_for}


def _switch(variants: Sequence[Lesson], page: str) -> str:
    """Link to each variant of a lesson. The site's script leaves links with this title as they are."""
    links = []
    for lesson in variants:
        title = quoting.escape(lesson.variant.title if lesson.variant else "")
        url = markdown.url_from(page, lesson.path)
        links.append(f"**{title}**" if lesson.path == page else f'[{title}]({url} "Switch to this variant")')
    return " / ".join(links)


def _start_page(book: Book) -> Page:
    context = _navigation(book, START_PAGE, following=book.lessons[0] if book.lessons else None)
    file = book.templates.file_name("start_here.md")
    highlights = [
        (text, lab.figures(lesson)[name], lesson)
        for lab in book.labs
        for lesson in lab.listed_lessons
        for name, text in lesson.front.highlights.items()
        if name in lab.figures(lesson)
    ]
    cells = _cells_of(book.template("start_here.md", highlights=highlights, **context), file)
    # A book's own template need not know of events.
    if book.agenda:
        own = book.templates.override(file)
        if own and not re.search(r"agenda\.md|event\.days", own):
            cells = (*cells, _from_template(book, "agenda.md", "agenda", **context))
    footer = _from_template(book, "footer.md", "footer", **context)
    return Page(START_PAGE, book.title, (*lessons.with_ids(cells), footer))


# Both editions have the same start page, whose table lists every lesson.
@lru_cache(maxsize=1)
def _cells_of(text: str, file: str) -> tuple[Cell, ...]:
    return flattened(parse_cells(list(enumerate(text.split("\n"), 1)), file))


def _guide(book: Book) -> Page:
    ways = []
    for name, environment in book.environments.items():
        labs = [lab for lab in book.labs if lab.environment == name]
        if labs:
            commands = {engine.name: _image_commands(book, name, engine) for engine in engines.all_engines()}
            ways.append({"name": name, "environment": environment, "labs": labs, "commands": commands})
    body = _from_template(book, GUIDE_PAGE, "guide", ways=ways, secrets=book.secret_names)
    footer = _from_template(book, "footer.md", "footer", **_navigation(book, GUIDE_PAGE))
    return Page(GUIDE_PAGE, book.say("page.guide"), (body, footer))


def _image_commands(book: Book, name: str, engine: engines.ContainerEngine) -> dict[str, str]:
    """Describe how to build and start an environment's image with one engine."""
    suffix = engine.file_suffix(engine.user_build_options)
    image = name + suffix if suffix else book.image_name(name)
    container = engines.Container(engines.ShellExpansion("$PWD/my-work"), gpus=["all"], is_typed=True)
    build = engines.format_command(
        engine.build_command(f"../../{image}" if suffix else image, engine.user_build_options)
    )
    start = engines.format_command(engine.run_command(image, ["sh", "/opt/bootcamp/start.sh"], container))
    return {"title": engine.title, "gpus": engine.gpu_hint, "build": build, "start": start}


def _readme(book: Book, lab: Lab, edition: Edition) -> Page:
    context = _navigation(book, lab.readme, lab)
    names = list(lab.files[edition])
    listing = {"files": names[:_MAX_LISTED_FILES], "unlisted": len(names[_MAX_LISTED_FILES:])}
    intro = lab.intro[edition]
    body = _from_template(book, "lab_readme.md", "readme", **listing, **context)
    title = [] if lessons.title_of([*intro, body]) else [_title_cell(lab.title, body.file)]
    footer = _from_template(book, "footer.md", "footer", **context)
    return Page(lab.readme, lab.title, (*title, *lessons.with_ids(intro), body, footer), lab)


def _lesson_page(
    book: Book,
    lab: Lab,
    lesson: Lesson,
    edition: Edition,
    neighbours: tuple[Lesson | None, Lesson | None],
    has_sidebar: bool,
) -> Page:
    number = [each.family for each in lab.listed_lessons].index(lesson.family) + 1
    context = _navigation(book, lesson.path, lab, *neighbours, lesson.variant_name)
    context |= {"lesson": lesson, "edition": edition, "number": number}
    body = [_folded(_limited_to_tiers(cell, book.say)) for cell in _sharing_definitions(lesson.cells[edition])]
    if edition == "attendee":
        body = list(with_recorded_outputs(book, lesson, body))
    if not lessons.title_of(body):
        body.insert(0, _title_cell(lesson.title, lesson.source))
    cells = (
        _from_template(book, "header.md", "header", **context | (_NO_NAVIGATION if has_sidebar else {})),
        *_with_setup(_with_overrides(body, book.say), _setup_cell(book, lab, lesson)),
        _from_template(book, "footer.md", "footer", **context),
    )
    return Page(lesson.path, lesson.title, cells, lab, lesson)


def _title_cell(title: str, file: str) -> Cell:
    return Cell.of("markdown", file, f"# {quoting.escape(title)}", "bootcamp-title")


def _setup_cell(book: Book, lab: Lab, lesson: Lesson) -> Cell:
    arguments = [f"    seed={book.config.seed},"]
    if lab.data:
        arguments.append(f"    data={list(lab.data)!r},")
    if lesson.front.params:
        arguments.append(f"    params={lesson.front.params!r},")
    if lesson.front.tiers or lesson.front.needs:
        arguments += ["    tiers=[", *(f"        {tier.for_labkit()!r}," for tier in lesson.tiers), "    ],"]
    lines = [
        f"# {book.say('setup.comment')}",
        "import sys",
        "",
        f'sys.path.insert(0, "{"/".join([".."] * lesson.id.count("/"))}")',
        "import labkit",
        "",
        *(["labkit.start(", *arguments, ")"] if arguments[1:] else [f"labkit.start(seed={book.config.seed})"]),
        *(f'{name} = labkit.param("{name}")' for name in sorted(lesson.params)),
    ]
    return Cell.of("code", lesson.source, "\n".join(lines), "bootcamp-setup", ["setup"])


def _with_setup(cells: list[Cell], setup: Cell) -> list[Cell]:
    """Put `setup` at the end of the introduction, so that it parts no code from the prose that leads to it."""
    for index, cell in enumerate(cells):
        if cell.kind == "code":
            return [*cells[:index], setup, *cells[index:]]
        found = markdown.headings(cell.text) if cell.kind == "markdown" else ()
        starts = [heading.lines[0] for heading in found if heading.level == 2 and not heading.nested]
        if starts and not cell.attachments and not markdown.definitions(cell.text):
            before = replace(cell, lines=trim(cell.lines[: starts[0]]), id="bootcamp-introduction")
            after = replace(cell, lines=cell.lines[starts[0] :])
            return [*cells[:index], *([before] if before.lines else []), setup, after, *cells[index + 1 :]]
    return [*cells, setup]


def _with_overrides(cells: list[Cell], say: Words) -> list[Cell]:
    """Add a cell where papermill would inject one, so that a tier's values and -p beat a `parameters` cell's."""
    index = parameters_cell_index(cells)
    if index is None:
        return cells
    code = f"# {say('setup.overrides')}\nglobals().update(labkit.overrides())"
    injected = Cell.of("code", cells[index].file, code, "bootcamp-parameters", ["injected-parameters"])
    return [*cells[: index + 1], injected, *cells[index + 1 :]]


def _limited_to_tiers(cell: Cell, say: Words) -> Cell:
    if not cell.tiers or cell.kind == "raw":
        return cell
    tiers = f" {say('or')} ".join(map(quoting.escape, cell.tiers))
    note = f"*{say('tier.only', tiers=tiers)}*"
    added = [tier_line(cell.tiers)] if cell.kind == "code" else [note, ""]
    lines = trim(cell.lines)
    return replace(cell, lines=(*((cell.source_line(), text) for text in added), *lines))


def _folded(cell: Cell) -> Cell:
    """Jupyter Book folds a cell's code by this tag, but JupyterLab needs metadata of its own."""
    if cell.kind != "code" or cell.is_verbatim or "hide-input" not in cell.tags:
        return cell
    jupyter = {**cell.metadata.get("jupyter", {}), "source_hidden": True}
    return replace(cell, metadata={**cell.metadata, "jupyter": jupyter})


def _sharing_definitions(cells: tuple[Cell, ...]) -> list[Cell]:
    """Copy each `[name]: target` line to every cell that uses it, since Jupyter renders each cell alone."""
    defined = {
        name: (cell.source_line_at(start), " ".join(cell.text[start:end].split()))
        for cell in cells
        if cell.kind == "markdown" and "]:" in cell.text
        for name, (start, end) in markdown.definitions(cell.text).items()
    }
    shared = []
    for cell in cells:
        prose = markdown.prose_only(cell.text).lower() if defined and cell.kind == "markdown" else ""
        used = [line for name, line in defined.items() if f"[{name}]" in prose and f"[{name}]:" not in prose]
        shared.append(replace(cell, lines=(*cell.lines, (used[0][0], ""), *used)) if used else cell)
    return shared
