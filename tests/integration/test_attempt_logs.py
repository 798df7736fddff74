import os
import subprocess
import sys
import time

import minicluster as mc
from minicluster.journal.logs import attempt_output

ONE_AT_A_TIME = {"tez.am.vertex.max-task-concurrency": 1}


def outputs(result, vertex="v"):
    return {
        (a.task, a.number): attempt_output(result.history_dir, a) for a in result.attempts(vertex)
    }


def test_attempts_that_share_a_container_each_have_their_own_output(client):
    def talk(ctx):
        if ctx.task_index % 3:
            print(ctx.conf["word"], ctx.task_index, end="")
            os.write(2, b"raw %d" % ctx.task_index)

    for word in ("first", "second"):
        dag = mc.DAG("talk", {"word": word})
        dag.vertex("v", talk, 300)
        result = client.run(dag)
        assert len({a.container for a in result.attempts("v")}) < 10
        silent = {"stdout": "", "stderr": ""}
        assert outputs(result) == {
            (i, 0): {"stdout": f"{word} {i}", "stderr": f"raw {i}"} if i % 3 else silent
            for i in range(300)
        }


def test_a_crashed_attempt_keeps_its_output_and_that_of_its_children(client):
    def crash_once(ctx):
        subprocess.run(["echo", f"child {ctx.task_index}.{ctx.attempt}"], check=True)
        if (ctx.task_index, ctx.attempt) == (1, 0):
            os._exit(3)

    dag = mc.DAG("crash", ONE_AT_A_TIME)
    dag.vertex("v", crash_once, 2)
    printed = {key: output["stdout"] for key, output in outputs(client.run(dag)).items()}
    assert printed == {(0, 0): "child 0.0\n", (1, 0): "child 1.0\n", (1, 1): "child 1.1\n"}


def test_a_killed_attempt_keeps_its_output_and_a_limit_keeps_the_end(client, tmp_path):
    def hang(ctx):
        print("0123456789", file=sys.stderr)
        (tmp_path / "printed").touch()
        time.sleep(100)

    dag = mc.DAG("hang")
    dag.vertex("v", hang, 1)
    handle = client.submit(dag)
    while not (tmp_path / "printed").exists():
        time.sleep(0.01)
    handle.kill()
    result = handle.wait()
    assert outputs(result) == {(0, 0): {"stdout": "", "stderr": "0123456789\n"}}
    end = attempt_output(result.history_dir, result.attempts("v")[0], limit_bytes=4)["stderr"]
    assert end.startswith("[7 earlier bytes are in ") and end.endswith("]\n789\n")
