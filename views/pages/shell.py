"""The HTML around every page: one file that holds all it needs, or a served page that links its parts."""

import base64
import functools
import gzip
import hashlib
import importlib.util
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from poolstream.core.errors import SetupError
from poolstream.core.text import printable

if TYPE_CHECKING:
    import jinja2

NEEDS_CENTRAL = "an HTML report needs the extra `central`; in poolstream's folder, run: pip install '.[central]'"
LIBRARY = "plotly.min.js"

_FOLDER = Path(__file__).parent
_SHARED = ("page.css", "page.js", "tables.js", "figures.js", "charts.js", "series.js", "series_chart.js")


def _policy_hash(text: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text).digest()).decode()}'"


# plotly.js adds an empty style element, which it fills by script, and saves a chart by way of an image.
_POLICY = (
    "default-src 'none'; script-src {scripts}; style-src {styles} " + _policy_hash(b"") + "; "
    "img-src data: blob:; base-uri 'none'"
)
# The Content-Security-Policy header of a `linked_page`.
LINKED_POLICY = (
    _POLICY.format(scripts="'self'", styles="'self'")
    + "; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


def chart_library() -> Path:
    """Find plotly.js, without importing the package that it comes in."""
    package = importlib.util.find_spec("plotly")
    if package and package.origin:
        path = Path(package.origin).parent / "package_data" / LIBRARY
        if path.is_file():
            return path
    raise SetupError(NEEDS_CENTRAL)


def static_files() -> dict[str, Path]:
    """Return the files that a server must offer for `linked_page`, by name."""
    files = {path.name: path for path in _FOLDER.iterdir() if path.suffix in (".css", ".js")}
    files[LIBRARY] = chart_library()
    return files


@functools.cache
def _library_style_ids() -> list[str]:
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', chart_library().read_text(encoding="utf-8"))


@functools.cache
def _template() -> "jinja2.Template":
    import jinja2  # of the extra `central`, whose absence chart_library reports

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True)
    return environment.get_template("page.html")


def _rendered(title: str, **parts: dict[str, object]) -> bytes:
    style_ids = _library_style_ids()
    text = _template().render(title=printable(title), library_style_ids=style_ids, **parts)
    return text.encode(errors="replace")


def _joined(names: Sequence[str], suffix: str) -> str:
    return "\n".join((_FOLDER / name).read_text(encoding="utf-8") for name in names if name.endswith(suffix))


def _packed(content: bytes) -> str:
    """In base64, no text can end the element that holds it."""
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def page(title: str, data: object, assets: Sequence[str]) -> bytes:
    """Return a page that loads nothing else.

    `assets` names the page's own .css and .js files in this folder. The last script calls `Page.start`.
    """
    names = [*_SHARED, *assets]
    script = _joined(names, ".js")
    style = _joined(names, ".css")
    library = chart_library().read_bytes()
    scripts = f"{_policy_hash(script.encode())} {_policy_hash(library)}"
    policy = _POLICY.format(scripts=scripts, styles=_policy_hash(style.encode()))
    inline: dict[str, object] = {
        "policy": f"{policy}; form-action 'none'",
        "style": style,
        "script": script,
        "data": _packed(json.dumps(data, separators=(",", ":"), allow_nan=False).encode()),
        "library": _packed(library),
    }
    return _rendered(title, inline=inline)


def linked_page(
    title: str, data_url: str, assets: Sequence[str], static_url: str, site: str = "", summary: str = ""
) -> bytes:
    """Return a page that fetches its data as JSON from `data_url`. Send it with LINKED_POLICY.

    `assets` is as for `page`, but may name the server's own files too. The server offers them, and `static_files`,
    at `static_url`/NAME. `summary` is for the preview of a link.
    """
    addresses = [f"{static_url}/{name}" for name in (*_SHARED, *assets)]
    linked: dict[str, object] = {
        "styles": [address for address in addresses if address.endswith(".css")],
        "scripts": [address for address in addresses if address.endswith(".js")],
        "data": data_url,
        "site": printable(site),
        "summary": printable(summary),
        "library": f"{static_url}/{LIBRARY}",
    }
    return _rendered(title, linked=linked)
