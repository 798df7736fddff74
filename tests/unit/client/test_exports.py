import subprocess
import sys

import pytest

import minicluster as mc


def modules_after(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stderr.split()
    )


def test_every_export_resolves():
    assert [getattr(mc, name).__name__ for name in mc.__all__] == mc.__all__
    assert not hasattr(mc, "Missing")


def test_importing_the_package_imports_nothing_else():
    assert modules_after("import minicluster") - modules_after("pass") == {"minicluster"}


@pytest.mark.parametrize(
    "code",
    [
        "import minicluster.cli as cli; sys.argv[1:] = ['--help']; cli.main()",
        "import minicluster as mc; mc.DAG('d').vertex('v', id, sinks={'s': mc.TextSink('x')})",
    ],
)
def test_help_and_building_a_dag_need_no_heavy_library(code):
    assert not modules_after(code) & {"grpc", "pyarrow", "numpy", "rich", "aiohttp"}


def test_a_real_tez_key_without_effect_warns():
    with pytest.warns(UserWarning, match="no effect"):
        mc.DAG("d", {"tez.am.launch.cmd-opts": "-Xmx1g"})
