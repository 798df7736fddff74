"""A node actor's scratch folder never outlives it. This needs no Ray."""

import signal
import subprocess
import sys

import pytest
from support.jobs import wait_until

from minicluster.on_ray import helpers

# Ray kills an actor without warning, as when another node has made the client give up.
KILLED_ACTOR = """
import asyncio, os, sys
from minicluster.api.config import Config, cluster
from minicluster.on_ray import helpers, node_actor

parent, moment = sys.argv[1:]
start = helpers.start

def start_and_die(*arguments):
    link = start(*arguments) if moment != "before its helper starts" else None
    if moment == "with its helper's answer unread":
        link.recv(1)
    os.kill(os.getpid(), 9)

helpers.start = start_and_die
conf = Config({cluster.LOCAL_DIR.name: parent})
asyncio.run(node_actor.NodeActor().start(None, conf, "", "", ""))
"""


@pytest.mark.parametrize(
    "moment",
    ["before its helper starts", "after its helper starts", "with its helper's answer unread"],
)
def test_an_actor_killed_as_it_starts_leaves_nothing(tmp_path, moment):
    # The pipe closes only when the helper has ended too.
    command = [sys.executable, "-c", KILLED_ACTOR, tmp_path, moment]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, "")
    assert list(tmp_path.iterdir()) == []


def test_the_folder_lasts_until_its_link_closes(tmp_path):
    folder, link = helpers.new_node_folder(str(tmp_path / "new"))
    (folder / "application").mkdir()
    link.close()
    wait_until(lambda: not folder.exists())
    assert list(tmp_path.glob("**/*")) == [tmp_path / "new"]


def test_a_parent_that_cannot_hold_it_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="file/below"):
        helpers.new_node_folder(str(tmp_path / "file/below"))
