"""Follow Colab badges that lead back into the same repository."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from bootcamp_build.formats import markdown
from bootcamp_build.model.pages import Page, Workspace

_BADGE = re.compile(r"https?://colab\.research\.google\.com/github/([^/]+/[^/]+)/blob/[^/]+/([^?#]+)", re.I)


def badge_targets(root: Path, workspace: Workspace) -> dict[str, str]:
    """Map the address of each such badge to the path that it names, which need not exist."""
    badges = [(page, *each) for page in workspace.pages.values() for each in _badges(page)]
    top = next((folder for folder in (root, *root.parents) if badges and (folder / ".git").exists()), None)
    remotes = (top / ".git/config").read_text(errors="replace") if top and (top / ".git/config").is_file() else ""
    # The folder may lie deeper in its repository.
    prefixes = ["".join(f"{part}/" for part in root.parts[start:]) for start in range(len(root.parts), 0, -1)]
    own: dict[str, str] = {}
    for _, _, repository, path in badges:
        for prefix in (each for each in prefixes if path.startswith(each) and workspace.has(path.removeprefix(each))):
            own.setdefault(repository, prefix)
    for page, _, repository, path in badges:
        # A notebook that was copied from another repository keeps its badge, so this is a guess of last resort.
        is_for_its_page = "url" not in remotes and posixpath.basename(path) == posixpath.basename(page.path)
        if is_for_its_page or repository in remotes.lower() or repository.endswith(f"/{(top or root).name.lower()}"):
            own.setdefault(repository, prefixes[len(root.parts) - len((top or root).parts)])
    return {
        url: path.removeprefix(own[repository])
        for _, url, repository, path in badges
        if repository in own and path.startswith(own[repository])
    }


def _badges(page: Page) -> Iterable[tuple[str, str, str]]:
    """Yield each badge's address, repository and path."""
    links = (link for cell in page.prose if "colab." in cell.text for link in markdown.links(cell.text))
    return [
        (link.target, found[1].lower(), unquote(found[2])) for link in links if (found := _BADGE.match(link.target))
    ]
