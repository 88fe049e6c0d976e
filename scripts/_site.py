"""MkDocs hooks. Pages are written for a git host, and these make a site of them.

The README, CHANGELOG.md, CONTRIBUTING.md and each linked source file become pages, and the API
reference is made from each public module's `__all__`.
"""

import importlib
import logging
import posixpath
import re
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
ROOT_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
MODULES = (
    "toolkits",
    "extensions",
    "testing",
    "local",
    "providers",
    "transport",
    "runtime",
    "durable",
)
# The top module is too much for one page, so it is split by where each name is defined.
TOPICS = {
    "Agent and runs": ("agent", "loop", "result", "_bulk", "_pacing", "context", "cancel"),
    "Tools": ("tools",),
    "Messages": ("messages", "_saved"),
    "Events": ("events",),
    "Models": ("models", "providers"),
    "Sessions": ("session",),
    "Errors": ("errors",),
}
CODE_OR_LINK = re.compile(r"(?ms)^```.*?^```|`[^`\n]*`|(?<=\]\()(?P<path>[\w.][^:)#\s]*)(?=[)#])")

logger = logging.getLogger("mkdocs.hooks.site")


def on_config(config: MkDocsConfig) -> None:
    config.nav[-1]["API reference"] += [{title: _api_uri(title)} for title in _api()]


def on_files(files: Files, config: MkDocsConfig) -> None:
    def add(uri: str, text: str) -> None:
        if old := files.get_file_from_path(uri):
            files.remove(old)
        files.append(File.generated(config, uri, content=text))

    def relink(origin: str, found: re.Match[str]) -> str:
        if not found["path"]:
            return found[0]
        path = posixpath.normpath(posixpath.join(posixpath.dirname(origin), found["path"]))
        uri = _uri(path)
        if uri.startswith("source/") and (ROOT / path).exists():  # if not, MkDocs reports the link
            add(uri, _listing(path))
        return posixpath.relpath(uri, posixpath.dirname(_uri(origin)) or ".")

    for origin in [*ROOT_PAGES, *(f"docs/{file.src_uri}" for file in files.documentation_pages())]:
        text = (ROOT / origin).read_text("utf-8-sig")
        add(_uri(origin), CODE_OR_LINK.sub(partial(relink, origin), text))
    for title, names in _api().items():
        add(_api_uri(title), f"# {title}\n\n" + "\n".join(map(_directive, names.items())))


def on_page_content(html: str, page: Page, **_: object) -> None:
    """The reference is made from the source text, so compare it with what really imports."""
    if page.file.src_uri.startswith("api/"):
        shown = set(re.findall(r'id="([\w.]+)"', html))
        for name, value in _api()[page.title].items():
            for wanted in [name, *(f"{name}.{member}" for member in _members(value))]:
                if wanted not in shown:
                    logger.warning("The API reference lacks %s.", wanted)


def _uri(path: str) -> str:
    """Where a file of the repository is in the site."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return ROOT_PAGES.get(path, f"source/{path}.md")


def _listing(path: str) -> str:
    """A page that shows a file, or the files directly in a folder."""
    target = ROOT / path
    page = f"---\nsearch:\n  exclude: true\n---\n# `{path}`\n"
    for file in filter(Path.is_file, sorted(target.iterdir()) if target.is_dir() else [target]):
        page += f"\n## `{file.name}`\n" if target.is_dir() else ""
        page += f"\n````{file.suffix[1:] or 'text'}\n{file.read_text('utf-8')}\n````\n"
    return page


@cache
def _api() -> dict[str, dict[str, Any]]:
    """For each page's title, its objects by their public names."""
    top, pages = _exports("yoagent"), dict[str, dict[str, Any]]()
    for title, sources in TOPICS.items():
        names = [name for source in sources for name in top if _home(top[name]) == source]
        pages[title] = {name: top.pop(name) for name in names}
    if top:
        logger.warning("No topic of the API reference takes %s.", ", ".join(top))
    return pages | {f"yoagent.{name}": _exports(f"yoagent.{name}") for name in MODULES}


def _exports(module_name: str) -> dict[str, Any]:
    module = importlib.import_module(module_name)
    return {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}


def _home(value: Any) -> str:
    """The part of the package that defines this, or the first of a union's members that is ours."""
    modules = (item.__module__.split(".") for item in get_args(value) or [value])
    return next(parts[1] for parts in modules if parts[0] == "yoagent")


def _api_uri(title: str) -> str:
    return f"api/{title.lower().replace(' ', '-')}.md"


def _own_classes(value: Any) -> list[type]:
    """A class and its private bases, whose members have no other place in the reference."""
    public = [item for names in _api().values() for item in names.values() if item is not value]
    bases = value.__mro__ if isinstance(value, type) else ()
    return [base for base in bases if base.__module__.startswith("yoagent") and base not in public]


def _members(value: Any) -> list[str]:
    names = (name for base in _own_classes(value) for name in vars(base))
    return sorted({name for name in names if not name.startswith("_")})


def _directive(entry: tuple[str, Any]) -> str:
    name, value = entry
    inherits = len(_own_classes(value)) > 1
    return f"::: {name}\n    options:\n      inherited_members: {inherits}\n"
