"""start, status, stop and token."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from minicluster.cli.options import conf_option, json_option, name_option
from minicluster.cli.output import say, show, show_json, show_table
from minicluster.journal.words import count

if TYPE_CHECKING:
    from minicluster.launch.state import ClusterAddress


@click.command("start")
@name_option
@click.option("--nodes", type=int, default=3, show_default=True, help="Node managers.")
@click.option("--racks", type=int, default=1, show_default=True, help="Racks to spread them over.")
@click.option("--vcores", type=int, help="Of each node.")
@click.option("--memory-mb", type=int, help="Of each node.")
@click.option("--tls", is_flag=True, help="Encrypt gRPC and shuffle, as between machines.")
@conf_option
@click.option("--foreground", is_flag=True, help="Stay, and stop the cluster on Ctrl-C.")
def start_command(name: str, foreground: bool, tls: bool, **shape: Any) -> None:
    """Start a cluster. It runs until `minicluster stop`."""
    from minicluster.api.config import cluster
    from minicluster.launch import control

    if tls:
        shape["conf"][cluster.TLS.name] = True

    def announce(address: ClusterAddress) -> None:
        show(f"Started cluster {name!r} with {count(shape['nodes'], 'node')} (pid {address.pid}).")

    if not foreground:
        announce(control.start_cluster(name, **shape))
        return
    try:
        control.run_cluster(name, **shape, on_ready=announce)
    except KeyboardInterrupt:
        say(f"Stopped cluster {name!r}.")


@click.command("status")
@name_option
@json_option
def status_command(name: str, as_json: bool) -> None:
    """Show a cluster's nodes, and how much of each is in use."""
    from minicluster.launch.state import find_cluster

    address = find_cluster(name)

    from minicluster.client.resource_manager import ResourceManagerClient

    with ResourceManagerClient(address) as manager:
        report = manager.describe()
    nodes = [
        {
            "id": node.id,
            "rack": node.rack,
            "state": node.State.Name(node.state),
            "pid": node.pid,
            "shuffle_url": node.services.get("shuffle"),
            "containers": node.containers,
            "memory_mb": node.capacity.memory_mb,
            "used_memory_mb": node.used.memory_mb,
            "vcores": node.capacity.vcores,
            "used_vcores": node.used.vcores,
        }
        for node in report.nodes
    ]
    if as_json:
        urls = {"web_url": address.web_url, "webhdfs_url": address.webhdfs_url}
        cluster = {"name": name, "pid": address.pid, **urls}
        manager_facts = {"address": address.resource_manager, "pid": report.pid}
        show_json({**cluster, "resource_manager": manager_facts, "nodes": nodes})
        return
    show(f"Cluster {name!r} (pid {address.pid}), resource manager at {address.resource_manager}\n")
    columns = {
        "NODE": "{id}",
        "RACK": "{rack}",
        "STATE": "{state}",
        "PID": "{pid}",
        "CONTAINERS": "{containers}",
        "MEMORY MB": "{used_memory_mb}/{memory_mb}",
        "VCORES": "{used_vcores}/{vcores}",
        "SHUFFLE": "{shuffle_url}",
    }
    show_table(list(columns), ([cell.format_map(n) for cell in columns.values()] for n in nodes))


@click.command("stop")
@name_option
def stop_command(name: str) -> None:
    """Stop a cluster and everything on it. Logs and history are kept."""
    from minicluster.launch.control import stop_cluster

    if stop_cluster(name):
        show(f"Stopped cluster {name!r}.")
    else:
        say(f"No cluster named {name!r} is running.")


@click.command("token")
@name_option
def token_command(name: str) -> None:
    """Print a cluster's token. Whoever has it can run code as you."""
    from minicluster.launch.state import find_cluster

    show(find_cluster(name).token)
