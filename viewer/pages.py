"""Puts a page together: its style, scripts and data in one file, which may load nothing else."""

import base64
import gzip
import hashlib
from pathlib import Path
from string import Template
from typing import Any, Literal

import msgspec

HERE = Path(__file__).parent
SCRIPTS = {
    "flight": ["elements", "charts", "symbols", "map", "agent", "health", "tables", "flight", "player"],
    "runs": ["elements", "charts", "runs"],
}


def render(kind: Literal["flight", "runs"], data: dict[str, Any] | None) -> bytes:
    """With no data, the page asks its own server for it. Users' text is only ever inside the packed data."""
    script = _read("vendor/uPlot.iife.min.js", *(f"page/{name}.js" for name in SCRIPTS[kind]))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    security_policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"
    if data is None:
        security_policy += "; connect-src 'self'"
    page = Template(_read("page/shell.html")).substitute(
        policy=security_policy,
        style=_read("vendor/uPlot.min.css", "page/style.css"),
        body=_read(f"page/{kind}.html"),
        data="" if data is None else _pack(data),
        script=script,
    )
    return page.encode()


def _read(*names: str) -> str:
    return "\n".join((HERE / name).read_text(encoding="utf-8") for name in names)


def _pack(data: dict[str, Any]) -> str:
    compressed = gzip.compress(msgspec.json.encode(data), compresslevel=5, mtime=0)
    return base64.b64encode(compressed).decode()
