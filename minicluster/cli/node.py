"""node: kill, pause, resume, restart and add nodes."""

from __future__ import annotations

from collections.abc import Callable

import click

from minicluster.cli.options import name_option
from minicluster.cli.output import show
from minicluster.launch.control import command
from minicluster.launch.node import Node, heal, manager_of
from minicluster.launch.state import find_cluster


@click.group("node")
@name_option
@click.pass_context
def node_command(ctx: click.Context, name: str) -> None:
    """Kill, pause, resume, restart or add a node. Each returns once it has taken effect."""
    ctx.default_map = {action: {"name": name} for action in node_command.commands}


def _add_action(action: Callable[[Node], None], done: str) -> None:
    @node_command.command(action.__name__, help=action.__doc__)
    @name_option
    @click.argument("node")
    def act(name: str, node: str) -> None:
        action(Node(find_cluster(name), node))
        show(f"{done} {node}.")


_add_action(Node.kill, "Killed")
_add_action(Node.pause, "Paused")
_add_action(Node.resume, "Resumed")
_add_action(Node.restart, "Restarted")


@node_command.command("add")
@name_option
def _add(name: str) -> None:
    """Start one more node."""
    show(f"Added {command(find_cluster(name), 'add_node')['id']}.")


@node_command.command("heal")
@name_option
def _heal(name: str) -> None:
    """Undo every fault on every node."""
    with manager_of(find_cluster(name)) as manager:
        heal(manager)
    show("Every node is running.")
