"""The pytest plugin. Every pytest run loads it, so the rest is imported only when it is used."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from minicluster.client.client import Client
    from minicluster.launch.cluster import MiniCluster
    from minicluster.testing.pool import ClusterPool

_MARKER_OPTIONS = ("nodes", "racks", "vcores", "memory_mb", "conf")
_POOL: pytest.StashKey[tuple[ClusterPool, pytest.TempPathFactory]] = pytest.StashKey()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"minicluster({', '.join(_MARKER_OPTIONS)}): the cluster that the test gets"
    )


@pytest.fixture(scope="session")
def mini_clusters(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[ClusterPool]:
    """This process's clusters, one for each configuration. For building fixtures of your own."""
    from minicluster.testing.pool import ClusterPool

    with ClusterPool() as pool:
        pytestconfig.stash[_POOL] = pool, tmp_path_factory
        yield pool


@pytest.fixture
def mini_cluster(
    request: pytest.FixtureRequest, mini_clusters: ClusterPool
) -> Iterator[MiniCluster]:
    """A running MiniCluster, healed and emptied after each test."""
    with mini_clusters.lease(**_marked_options(request.node)) as cluster:
        yield cluster


@pytest.fixture
def mini_client(mini_cluster: MiniCluster) -> Client:
    """A client of `mini_cluster`, with a master and containers that no other test has used."""
    return mini_cluster.client()


@pytest.fixture(params=["local-without-network", "local", "cluster"])
def any_client(request: pytest.FixtureRequest) -> Iterator[Client]:
    """Runs the test in local mode without network, in local mode, and on `mini_cluster`."""
    if request.param == "cluster":
        yield request.getfixturevalue("mini_client")
        return
    from minicluster.testing.module_state import ForgetfulClient

    conf = _marked_options(request.node).get("conf")
    with ForgetfulClient.local(network=request.param == "local", conf=conf) as client:
        yield client


def _marked_options(item: pytest.Item) -> dict[str, Any]:
    """A test's marker overrides its class's, and that its module's. So does each key of `conf`."""
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("minicluster"))):
        if wrong := [*marker.args, *(n for n in marker.kwargs if n not in _MARKER_OPTIONS)]:
            known = ", ".join(f"{name}=" for name in _MARKER_OPTIONS)
            pytest.fail(f"The minicluster marker takes {known}, not {wrong[0]!r}.", pytrace=False)
        conf = {**options.get("conf", {}), **(marker.kwargs.get("conf") or {})}
        options |= {**marker.kwargs, "conf": conf}
    return options


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and call.excinfo and "minicluster.client.client" in sys.modules:
        from minicluster.testing.failure_report import sections

        pool, folders = item.config.stash.get(_POOL, (None, None))
        keep_in = folders.getbasetemp() / "minicluster-logs" if folders else None
        applications = pool.leased_applications() if pool else []
        report.sections += sections(call.excinfo.value, applications, keep_in)


# Innermost, so that the lines are in before pytest-cov saves its data.
@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtestloop() -> Generator[None, Any, None]:
    coverage = sys.modules.get("coverage")
    if measurement := hasattr(coverage, "Coverage") and coverage.Coverage.current():  # type: ignore[union-attr]
        from minicluster.testing.task_coverage import including_tasks

        with including_tasks(measurement):
            yield
    else:
        yield
