"""dfs: the cluster's file system."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from minicluster.api.errors import Refused
from minicluster.cli import completion
from minicluster.cli.options import json_option, name_option
from minicluster.cli.output import in_words, one_line, say, show_json, show_table

if TYPE_CHECKING:
    from minicluster.dfs.client import Dfs
    from minicluster.dfs.model import FileStatus

# A copy that is over sooner shows no bar, and so never imports what draws one.
_BAR_AFTER_S = 0.3
_WRONG_PATH = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError)

_overwrite_option = click.option("-f", "--overwrite", is_flag=True, help="Replace existing files.")


@click.group("dfs")
@name_option
@click.pass_context
def dfs_command(ctx: click.Context, name: str) -> None:
    """Use the cluster's file system. A PATH is hdfs:///a/b, /a/b or a/b."""
    ctx.default_map = {command: {"name": name} for command in dfs_command.commands}


@contextlib.contextmanager
def _connected(name: str) -> Iterator[Dfs]:
    from minicluster.fs import hdfs
    from minicluster.launch.state import find_cluster

    try:
        yield hdfs.of_cluster(find_cluster(name))
    except _WRONG_PATH as error:
        raise Refused(in_words(error)) from None


@dfs_command.command()
@name_option
@click.option("--block-size", metavar="SIZE", help="Such as 65536, 64k or 128m.")
@click.option("--replication", type=int, help="How many nodes hold each block.")
@_overwrite_option
@click.argument(
    "sources", metavar="LOCAL...", nargs=-1, required=True, shell_complete=completion.files
)
@click.argument("path")
def put(name: str, sources: tuple[str, ...], path: str, **options: Any) -> None:
    """Copy files or folders in. A LOCAL of - is stdin."""
    with _connected(name) as dfs:
        into = f"{path.removesuffix('/')}/" if len(sources) > 1 else path
        for source in sources:
            with _progress(source) as progress:
                local = "/dev/stdin" if source == "-" else source
                written = dfs.put(local, into, **options, progress=progress)
            say(f"Wrote {one_line(written)}")


@dfs_command.command()
@name_option
@_overwrite_option
@click.argument("path")
@click.argument("local", default=".", shell_complete=completion.files)
def get(name: str, path: str, local: str, overwrite: bool) -> None:
    """Copy a file or folder out."""
    with _connected(name) as dfs, _progress(path) as progress:
        written = dfs.get(path, local, overwrite=overwrite, progress=progress)
    say(f"Wrote {one_line(written)}")


@dfs_command.command()
@name_option
@json_option
@click.option("-R", "--recursive", is_flag=True, help="List the folders within too.")
@click.argument("path", default="/")
def ls(name: str, as_json: bool, recursive: bool, path: str) -> None:
    """List a folder, or what a glob matches."""
    with _connected(name) as dfs:
        listed = [entry for match in _matches(dfs, path) for entry in dfs.ls(match.path)]
        if recursive:
            listed = [entry for top in listed for entry in dfs.walk(top)]
    if as_json:
        show_json([{"name": entry.name, **entry._asdict()} for entry in listed])
        return
    rows = (
        (
            *(("-", "-") if entry.is_folder else (f"{entry.size_bytes:,}", entry.replication)),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.modified_ms / 1000)),
            entry.path + "/" * entry.is_folder,
        )
        for entry in listed
    )
    show_table(["BYTES", "REPLICAS", "MODIFIED", "PATH"], rows)


@dfs_command.command()
@name_option
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def cat(name: str, paths: tuple[str, ...]) -> None:
    """Print files. Of a folder, those that a job would read."""
    from minicluster.fs import hdfs
    from minicluster.fs.inputs import InputPath, list_files

    with _connected(name) as dfs, hdfs.using(lambda: dfs):
        matches = [InputPath(match.path) for path in paths for match in _matches(dfs, path)]
        for entry in list_files(matches):
            with dfs.open(entry.path) as file:
                sys.stdout.buffer.writelines(iter(file.read1, b""))
        sys.stdout.buffer.flush()


@dfs_command.command()
@name_option
@click.option("-r", "-R", "--recursive", is_flag=True, help="Remove folders with their content.")
@click.option("-f", "--force", is_flag=True, help="A path that does not exist is no error.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def rm(name: str, recursive: bool, force: bool, paths: tuple[str, ...]) -> None:
    """Remove files or folders."""
    with _connected(name) as dfs:
        matches = [match for path in paths for match in _matches(dfs, path, missing_ok=force)]
        for match in matches:
            if match.is_folder and not recursive and dfs.ls(match.path):
                raise Refused(f"{match.path} is a folder that is not empty. Give -r to remove it.")
        for match in matches:
            dfs.rm(match.path, recursive, missing_ok=True)


@dfs_command.command()
@name_option
@click.option("-p", "--parents", is_flag=True, expose_value=False, hidden=True)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def mkdir(name: str, paths: tuple[str, ...]) -> None:
    """Make folders, and their parents."""
    with _connected(name) as dfs:
        for path in paths:
            dfs.mkdir(path)


@dfs_command.command()
@name_option
@click.argument("source")
@click.argument("target")
def mv(name: str, source: str, target: str) -> None:
    """Rename a file or folder, or move it into a folder."""
    with _connected(name) as dfs:
        if (existing := dfs.stat(target)) and existing.is_folder:
            target = f"{existing.path}/{dfs.status(source).name}"
        dfs.rename(source, target)


@dfs_command.command()
@name_option
@json_option
@click.argument("path")
def blocks(name: str, as_json: bool, path: str) -> None:
    """Show which nodes hold each block of a file."""
    with _connected(name) as dfs:
        found = dfs.blocks(path)
    if as_json:
        show_json([block._asdict() for block in found])
    else:
        rows = ((b.offset, b.length, " ".join(b.nodes) or "MISSING") for b in found)
        show_table(["OFFSET", "LENGTH", "NODES"], rows)


def _matches(dfs: Dfs, path: str, *, missing_ok: bool = False) -> list[FileStatus]:
    """A name that exists is taken as it is, and any other as a glob."""
    from minicluster.fs import hdfs

    if exact := dfs.stat(path):
        return [exact]
    return hdfs.glob(dfs, path) or ([] if missing_ok else [dfs.status(path)])


@contextlib.contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        bars: list[Callable[[int, int], None]] = []

        def update(done: int, total: int) -> None:
            if not bars and time.monotonic() - began > _BAR_AFTER_S:
                bars.append(stack.enter_context(_bar(label)))
            for bar in bars:
                bar(done, total)

        yield update


@contextlib.contextmanager
def _bar(label: str) -> Iterator[Callable[[int, int], None]]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as display:
        task = display.add_task(one_line(label), total=None)
        yield lambda done, total: display.update(task, completed=done, total=total or None)
