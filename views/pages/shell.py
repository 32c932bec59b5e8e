"""One HTML file that holds its data, styles, scripts and chart library, and may load nothing else."""

import base64
import gzip
import hashlib
import html
import importlib.util
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from string import Template

from poolstream.core.errors import SetupError
from poolstream.core.text import printable

NEEDS_CENTRAL = "an HTML report needs the extra `central`; in poolstream's folder, run: pip install '.[central]'"

_SHARED = ("page.css", "page.js", "tables.js", "charts.js")
# plotly.js sets styles inline, and saves a chart as a picture by way of an image.
_POLICY = (
    "default-src 'none'; script-src {}; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)


def chart_library() -> Path:
    """Find plotly.js, without importing the package that it comes in."""
    package = importlib.util.find_spec("plotly")
    if package and package.origin:
        path = Path(package.origin).parent / "package_data/plotly.min.js"
        if path.is_file():
            return path
    raise SetupError(NEEDS_CENTRAL)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _packed(content: bytes) -> str:
    """In base64, no text can end the element that holds it."""
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def _policy_hash(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


def page(title: str, data: object, assets: Sequence[str]) -> bytes:
    """`assets` names the page's own .css and .js files in this folder. The last script calls `Page.start`."""
    names = [*_SHARED, *assets]
    script = "\n".join(_asset(name) for name in names if name.endswith(".js"))
    library = chart_library().read_bytes()
    text = Template(_asset("page.html")).substitute(
        policy=_POLICY.format(f"{_policy_hash(script.encode())} {_policy_hash(library)}"),
        title=html.escape(printable(title)),
        style="\n".join(_asset(name) for name in names if name.endswith(".css")),
        data=_packed(json.dumps(data, separators=(",", ":"), allow_nan=False).encode()),
        library=_packed(library),
        script=script,
    )
    return text.encode(errors="replace")
