"""The directives and roles of Jupyter Book's manual, by how we treat them."""

# The values choose a box's colour.
ALERTS = {
    **dict.fromkeys(["note", "seealso", "admonition", "versionadded", "versionchanged"], "info"),
    **dict.fromkeys(["tip", "hint"], "success"),
    **dict.fromkeys(["important", "attention", "caution", "warning", "deprecated"], "warning"),
    **dict.fromkeys(["danger", "error"], "danger"),
}
FOLDED = ("hint", "dropdown", "toggle")
BOXES = ("margin", "sidebar", "topic", "card", "grid-item-card")
QUOTES = ("epigraph", "pull-quote", "highlights")
TITLED = ("tab-item", "rubric", "centered")
LAYOUTS = (
    "grid",
    "grid-item",
    "tab-set",
    "tab-set-code",
    "card-carousel",
    "container",
    "div",
    "compound",
    "hlist",
    "only",
)
PROOFS = tuple(
    f"prf:{name}"
    for name in (
        "algorithm", "assumption", "axiom", "conjecture", "corollary", "criterion", "definition", "example", "lemma",
        "notation", "observation", "proof", "property", "proposition", "remark", "theorem",
    )
)  # fmt: skip
FIGURES = ("figure", "figure-md", "glue:figure")
TABLES = ("table", "list-table", "csv-table")
BUTTONS = ("button-link", "button-ref")
# They show nothing in a notebook.
UNSEEN = ("index", "meta", "highlight", "sectionauthor", "contents", "rst-class", "cssclass", "article-info")
# The site has its own contents, status page and way to run code.
REPLACED = ("tableofcontents", "toctree", "nb-exec-table", "thebe-button", "exercise-end")
GLUED = ("glue", "glue:", "glue:any", "glue:text", "glue:md", "glue:math")
BIBLIOGRAPHIES = ("bibliography", "footbibliography")
# A slide, and the names for its speaker notes.
PRESENTERS = ("slide", "notes", "speaker-notes", "revealjs-notes")

CODE = ("code", "code-block", "sourcecode")
DIAGRAMS = ("mermaid", "graphviz", "digraph", "tikz", "uml", "plantuml")
# Their bodies are not Markdown.
LITERAL = (
    *CODE, *DIAGRAMS, *BIBLIOGRAPHIES, "code-cell", "raw-cell", "math", "raw", "eval-rst", "csv-table",
    "parsed-literal", "index", "meta", "toctree",
)  # fmt: skip

CODE_ROLES = (
    "code", "literal", "file", "command", "samp", "program", "envvar", "option", "makevar", "regexp", "manpage",
    "mimetype",
)  # fmt: skip
# Sphinx links these to API documentation, which a course does not have.
API_ROLES = ("func", "class", "mod", "meth", "attr", "obj", "data", "exc", "const", "keyword")
TAG_ROLES = {
    "kbd": "kbd", "sub": "sub", "subscript": "sub", "sup": "sup", "superscript": "sup", "strong": "strong",
    "guilabel": "strong", "menuselection": "strong", "emphasis": "em", "dfn": "em", "title-reference": "em",
}  # fmt: skip
