"""What a shell offers on Tab. click writes the shells' scripts, and calls these.

Every command imports this module, so each function imports what it needs.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from click import Context, Parameter
    from click.shell_completion import CompletionItem


def matching(choices: Mapping[str, str], typed: str) -> list[CompletionItem]:
    """`choices` maps each word to what zsh and fish show beside it."""
    from click.shell_completion import CompletionItem

    return [CompletionItem(word, help=choices[word]) for word in choices if word.startswith(typed)]


def files(ctx: Context, parameter: Parameter, typed: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(typed, type="file")]


def clusters(ctx: Context, parameter: Parameter, typed: str) -> list[CompletionItem]:
    from minicluster.launch.state import running_clusters

    return matching({cluster.name: f"pid {cluster.pid}" for cluster in running_clusters()}, typed)


def applications(ctx: Context, parameter: Parameter, typed: str) -> list[CompletionItem]:
    from minicluster.launch.state import kept_applications

    return matching({app.id: app.state for app in reversed(kept_applications())}, typed)


def histories(ctx: Context, parameter: Parameter, typed: str) -> list[CompletionItem]:
    return applications(ctx, parameter, typed) or files(ctx, parameter, typed)


def targets(ctx: Context, parameter: Parameter, typed: str) -> list[CompletionItem]:
    import glob

    from minicluster.cli.targets import example_names

    if not (examples := matching(dict.fromkeys(example_names(), "example"), typed)):
        return files(ctx, parameter, typed)
    # Bash offers either our words or its own file names, and it does not quote ours.
    jobs = [job for job in sorted(glob.glob("*.py")) if job.removesuffix(".py").isidentifier()]
    return matching(dict.fromkeys(jobs, "job file"), typed) + examples


def config_keys(ctx: Context, parameter: Parameter, typed: str) -> list[CompletionItem]:
    from minicluster.api.config import DEFINED

    return matching({f"{name}=": DEFINED[name].meaning for name in sorted(DEFINED)}, typed)
