"""On a cluster that has used every service: its listeners, file modes and secrets."""

import contextlib
import os
import socket
import struct
import urllib.request

import psutil
import pytest
from support.jobs import expected_sums, one_vertex, sums

import minicluster as mc
from minicluster.rpc import tokens
from minicluster.web.applications import Application
from minicluster.web.report import report_of


def fail_and_show_all(ctx):
    print(dict(ctx.env), ctx.conf, ctx.container, vars(ctx))
    raise ValueError(ctx.container)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One that the user made, open to all."""
    folder = tmp_path_factory.mktemp("open-home")
    folder.chmod(0o755)
    umask = os.umask(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINICLUSTER_HOME", str(folder))
        yield folder
    os.umask(umask)


@pytest.fixture(scope="module")
def busy(home):
    with mc.MiniCluster(nodes=2, vcores=1) as cluster:
        client = cluster.client({"tez.am.task.max.failed.attempts": 1})
        use_every_service(cluster, client)
        spawned = one_vertex(fail_and_show_all, conf={"minicluster.container.launch": "spawn"})
        failed = client.submit(spawned).wait()
        assert "ValueError" in failed.diagnostics
        client.run(sums())
        yield cluster, client, failed


def use_every_service(cluster, client):
    assert dict(client.run(sums(), timeout=60).collected("out")) == expected_sums()
    cluster.dfs.write_bytes("/file", b"data")
    assert cluster.dfs.read_bytes("/file") == b"data"
    cluster.dfs.rm("/file")
    bearer = {"Authorization": f"Bearer {cluster.token}"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(f"{cluster.web_url}/metrics", None, bearer)) as reply:
        assert reply.status == 200
    assert len(cluster.nodes) == 2


def processes_of(cluster):
    keeper = psutil.Process(cluster.address.pid).parent()
    return [keeper, *keeper.children(recursive=True)]


def listeners_of(cluster):
    found = set()
    for process in processes_of(cluster):
        with contextlib.suppress(psutil.NoSuchProcess):
            sockets = getattr(process, "net_connections", None) or process.connections
            found |= {s.laddr for s in sockets() if s.status == psutil.CONN_LISTEN}
    # The supervisor, both managers, the name node, the web UI, and two services on each node.
    assert len(found) >= 9
    return found


def test_every_listener_is_on_loopback(busy):
    assert {ip.removeprefix("::ffff:") for ip, _ in listeners_of(busy[0])} == {"127.0.0.1"}


def test_stalled_vanished_and_confused_clients_hold_up_nobody(busy):
    cluster, client, _ = busy
    listeners = listeners_of(cluster)
    openings = [
        b"",
        b"GET / HT",
        b"POST /apps/x HTTP/1.1\r\nContent-Length: 1000000\r\n\r\nhalf",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\xff\xff",
        bytes(range(256)) + b"\n",
    ]
    with contextlib.ExitStack() as stalled:
        for _, port in listeners:
            for opening in openings * 4:
                stalled.enter_context(socket.create_connection(("127.0.0.1", port))).send(opening)
                with socket.create_connection(("127.0.0.1", port)) as vanishing:
                    vanishing.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                    vanishing.send(opening)
        use_every_service(cluster, client)
    use_every_service(cluster, client)
    assert listeners_of(cluster) == listeners


def test_all_state_is_closed_to_other_users_whatever_the_umask(busy, home):
    assert {path.stat().st_mode & 0o777 for path in home.iterdir()} == {0o700}
    [address] = home.glob("runs/*/address.json")
    assert address.stat().st_mode & 0o777 == 0o600


def test_no_secret_reaches_arguments_environments_logs_history_or_reports(busy, home):
    cluster, client, failed = busy
    secret = tokens.application_secret(cluster.token, failed.app_id)
    derived = [tokens.issue(secret, subject) for subject in (tokens.CLIENT, tokens.SHUFFLE)]
    secrets = [cluster.token, secret, *derived, tokens.for_file_system(failed.app_id, secret)]
    places = {
        path: path.read_bytes().decode("latin-1")
        for folder in ("logs", "history")
        for path in (home / folder).rglob("*")
        if path.is_file()
    }
    assert any("ContainerContext(" in text for text in places.values())
    for process in processes_of(cluster):
        with contextlib.suppress(psutil.NoSuchProcess):
            places[process] = f"{process.cmdline()} {process.environ()}"
    places["reprs"] = f"{cluster!r} {cluster.address} {cluster.nodes} {client!r} {failed!r}"
    places["report"] = (
        report_of(Application(failed.history_dir)) + failed.diagnostics + cluster.web_url
    )
    assert not [place for place, text in places.items() if any(s in text for s in secrets)]
