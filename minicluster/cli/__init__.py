"""The `minicluster` command. Each group of commands is a module, imported when one is run."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

import click

from minicluster.cli import completion

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Name, module and summary. `--help` shows these without importing the modules.
_COMMANDS = {
    "start": ("cluster", "Start a cluster."),
    "status": ("cluster", "Show a cluster's nodes."),
    "stop": ("cluster", "Stop a cluster and everything on it."),
    "token": ("cluster", "Print a cluster's token."),
    "node": ("node", "Kill, pause, resume, restart or add a node."),
    "submit": ("submit", "Run a job."),
    "verify": ("verify", "Tell whether a job would break on a cluster, and why."),
    "apps": ("applications", "List applications."),
    "kill": ("applications", "Kill an application."),
    "logs": ("logs", "Print an application's logs."),
    "history": ("history", "Tell what an application did, and why it was slow or failed."),
    "ui": ("history", "Open the web UI."),
    "dfs": ("dfs", "Use a cluster's file system."),
    "simulate": ("simulate", "Predict a job on a cluster of any size, in virtual time."),
    "hadoop": ("hadoop", "Run a Hadoop Streaming job or file command."),
    "hadoop-home": ("hadoop", "Print a folder to use as HADOOP_HOME."),
}

WORDS = "minicluster.words"  # In `ctx.meta`: what follows the command's name, as typed.

FAILED = 1
REFUSED = 2
UNREACHABLE = 3
INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta[WORDS] = tuple(args[1:])
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            import difflib

            for meant in difflib.get_close_matches(args[0], _COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {meant!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        summaries = {name: summary for name, (_, summary) in _COMMANDS.items()}
        options = click.Command.shell_complete(self, ctx, incomplete)
        return completion.matching(summaries, incomplete) + options

    def invoke(self, ctx: click.Context) -> Any:
        import warnings

        from minicluster.api.errors import ClusterUnreachable, MiniClusterError, Refused
        from minicluster.cli.output import in_words, say

        say_once = functools.cache(say)
        warnings.showwarning = lambda message, *_, **__: say_once(f"Warning: {message}")
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (MiniClusterError, OSError) as error:
            say(f"Error: {in_words(error)}")
            if isinstance(error, Refused):
                sys.exit(REFUSED)
            sys.exit(UNREACHABLE if isinstance(error, ClusterUnreachable) else FAILED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 success, 1 the DAG failed, 2 refused, 3 cluster not reachable.",
)
@click.option(
    "--name",
    metavar="NAME",
    help="The cluster to use. Each command takes this too.",
    shell_complete=completion.clusters,
)
@click.version_option(package_name="minicluster")
@click.pass_context
def _minicluster(ctx: click.Context, name: str | None) -> None:
    """A Tez-on-YARN-shaped cluster of real processes on one machine.

    State is kept under $MINICLUSTER_HOME, by default in your state directory.
    """
    if name is not None:
        ctx.default_map = {command: {"name": name} for command in _COMMANDS}


def main() -> None:
    _minicluster(prog_name="minicluster")
