"""Options and arguments that several commands take."""

from __future__ import annotations

import click

from minicluster.cli import completion

DEFAULT_CLUSTER = "default"


def _settings(ctx: click.Context, option: click.Parameter, given: list[str]) -> dict[str, str]:
    for setting in given:
        if "=" not in setting or setting.startswith("="):
            raise click.BadParameter(f"{setting!r} is not of the form KEY=VALUE.")
    return {key.strip(): value for key, _, value in (s.partition("=") for s in given)}


name_option = click.option(
    "--name",
    default=DEFAULT_CLUSTER,
    metavar="NAME",
    show_default=True,
    help="The cluster.",
    shell_complete=completion.clusters,
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
conf_option = click.option(
    "--conf",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings,
    shell_complete=completion.config_keys,
    help="A config setting. May be repeated.",
)
ship_option = click.option(
    "--ship",
    multiple=True,
    metavar="PATH",
    help="Put this in each task's folder.",
    shell_complete=completion.files,
)
target_argument = click.argument("target", shell_complete=completion.targets)
args_argument = click.argument(
    "args", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...", shell_complete=completion.files
)
