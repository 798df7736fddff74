"""The reference of config keys is current, and the manual's code runs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from minicluster.api.config import DEFINED
from minicluster.api.config.inert import INERT_TEZ_KEYS

ROOT = Path(__file__).parents[2]


def test_the_config_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/config_reference.py"))["render"]()
    written = (ROOT / "docs/configuration.md").read_text()
    assert written == page, "Run: python scripts/config_reference.py"
    assert [name for name in DEFINED if page.count(f"| `{name}` |") != 1] == []


def test_no_key_is_both_defined_and_listed_as_having_no_effect():
    assert not DEFINED.keys() & INERT_TEZ_KEYS


@pytest.mark.parametrize("page", ["jobs.md", "plugins.md"])
def test_the_code_of_a_page_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
