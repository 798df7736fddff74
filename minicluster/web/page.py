"""The one HTML page, put together from `static/`. It loads nothing else but data."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
from importlib import resources

_SCRIPTS = (
    *("dom", "format", "cluster", "graph", "overview"),
    *("timeline", "painting", "tables", "dag", "main"),
)


def _static(name: str) -> str:
    return (resources.files("minicluster.web") / "static" / name).read_text(encoding="utf-8")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@functools.cache
def _template() -> str:
    style = _static("style.css")
    script = '"use strict";\n' + "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_allow(script)}; style-src {_allow(style)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    html = _static("index.html").replace("{policy}", policy)
    return html.replace("{style}", style).replace("{script}", script)


def page(embedded: object = None) -> str:
    """`embedded` maps paths under /api/ to their answers. With it, the page needs no server."""
    data = json.dumps(embedded, separators=(",", ":")).replace("<", "\\u003c")
    return _template().replace("{embedded}", data, 1)
