"""A user's process may fork while it holds a cluster."""

import os
import subprocess
import sys

PROGRAM = """
import multiprocessing, os, sys
import minicluster as mc

def run(client):
    dag = mc.DAG("nothing")
    dag.vertex("v", lambda ctx: None, 1)
    client.run(dag)

def forked(target):
    child = multiprocessing.get_context("fork").Process(target=target)
    child.start()
    child.join()
    return child.exitcode

def use_own_cluster():
    try:
        with mc.MiniCluster(nodes=1) as own, own.client() as client:
            run(client)
    except mc.Refused as error:
        sys.exit(7 if "get_context('spawn')" in str(error) else 1)

with mc.MiniCluster(nodes=1) as cluster, cluster.client() as client:
    print({run(client) or forked(lambda: sum(range(100_000))) for _ in range(30)})
    print(forked(use_own_cluster))
print("GRPC_ENABLE_FORK_SUPPORT" in os.environ)
"""


def test_children_are_unharmed_and_one_that_would_hang_is_told_the_cure():
    env = {name: value for name, value in os.environ.items() if not name.startswith("GRPC_")}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["{0}", "7", "False"], "")
