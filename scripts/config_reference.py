"""Write docs/configuration.md from the definitions of the keys."""

import importlib
import json
import pkgutil
from pathlib import Path
from typing import Any

from minicluster.api import config
from minicluster.api.config.scopes import LEVEL_OF

PAGE = Path(__file__).parent.parent / "docs" / "configuration.md"
_INTRODUCTION = """\
# Configuration

<!-- Written by `python scripts/config_reference.py`. Edit minicluster/api/config instead. -->

Give keys as `conf={...}` to a `MiniCluster`, client, `DAG` or vertex, or as `--conf KEY=VALUE`.
A vertex overrides its DAG, a DAG its client, and a client its cluster. "Down to" is the last of
these that can set a key: some are read once, when the cluster or a session starts. Setting one
further down warns. On Ray, the client sets the cluster's keys.

Values may be typed or text. An unknown key that begins with `tez.`, `yarn.` or `minicluster.` is
refused with the nearest match. A real Tez or YARN key that has no effect here warns. Any other key
is your own: tasks find it in `ctx.conf`. It warns only if it is nearly one of ours.
"""


def _row(key: config.Key[Any]) -> str:
    default = (
        key.default if key.default and isinstance(key.default, str) else json.dumps(key.default)
    )
    cells = (
        f"`{key.name}`",
        f"`{default}`",
        key.allowed,
        LEVEL_OF.get(key.name, "vertex"),
        key.meaning,
    )
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def render() -> str:
    lines = [_INTRODUCTION]
    for found in pkgutil.iter_modules(config.__path__, f"{config.__name__}."):
        module = importlib.import_module(found.name)
        keys = [value for value in vars(module).values() if isinstance(value, config.Key)]
        if keys:
            title = (module.__doc__ or "").splitlines()[0].removeprefix("Config ").rstrip(".")
            lines += [f"## {title[0].upper()}{title[1:]}", ""]
            lines += ["| Key | Default | Values | Down to | Meaning |", "|---|---|---|---|---|"]
            lines += [*map(_row, sorted(keys, key=lambda key: key.name)), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
