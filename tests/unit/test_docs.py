"""The reference of config keys is current, and the manual's code runs."""

import re
import runpy
import shutil
import sys

import pytest
from support.manual import ROOT, code_of, run

from minicluster.api.config import DEFINED
from minicluster.api.config.inert import INERT_TEZ_KEYS


def test_the_config_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/config_reference.py"))["render"]()
    written = (ROOT / "docs/configuration.md").read_text()
    assert written == page, "Run: python scripts/config_reference.py"
    assert [name for name in DEFINED if page.count(f"| `{name}` |") != 1] == []


def test_no_key_is_both_defined_and_listed_as_having_no_effect():
    assert not DEFINED.keys() & INERT_TEZ_KEYS


# The page on testing is run with the plugin's tests, and that on scaling with Ray's.
@pytest.mark.parametrize(
    "page", ["faults", "formats", "hadoop", "history", "jobs", "locality", "plugins"]
)
def test_the_code_of_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(code_of(f"docs/{page}.md", "python")))
    run([sys.executable, "page.py"], tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/locality.md", "docs/simulate.md"])
def test_the_first_commands_of_a_page_work(page, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path)
    commands = code_of(page, "sh")[0].removeprefix("pip install .\n")
    assert run(["sh", "-ec", f"trap 'minicluster stop' EXIT\n{commands}"], tmp_path)


def test_the_commands_of_the_page_on_hadoop_work(tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path)
    commands = "".join(code_of("docs/hadoop.md", "sh"))
    assert "minicluster" in run(
        ["sh", "-ec", f"trap 'minicluster stop' EXIT\n{commands}"], tmp_path
    )


def test_the_readmes_tests_pass(tmp_path):
    (tmp_path / "test_words.py").write_text(*code_of("README.md", "python"))
    assert "2 passed" in run([sys.executable, "-m", "pytest", "test_words.py"], tmp_path)


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.slow
def test_the_thousand_nodes_of_the_page_on_scaling_are_simulated(tmp_path):
    command = code_of("docs/scaling.md", "sh")[1]
    assert command.startswith("minicluster simulate")
    assert "101,000" in run(["sh", "-ec", command], tmp_path)
