"""The client against masters whose every move the test makes."""

import queue
import shutil

import pytest

import minicluster as mc
from minicluster.client.backend import Ending
from minicluster.journal.file import JournalWriter
from minicluster.rpc.journal_pb2 import Record
from minicluster.rpc.session_pb2 import ToClient

WAIT_S = 20


def record(dag, **event):
    return Record(time=1, dag=dag, **event).SerializeToString()


def finished(dag, state="SUCCEEDED"):
    return record(dag, dag_finished={"state": state})


def task_done(dag, task):
    return record(dag, attempt_ended={"id": {"task": task}, "state": "SUCCEEDED"})


class Master:
    def __init__(self, application):
        self._application = application
        self._heard, self._news = queue.SimpleQueue(), queue.SimpleQueue()

    def send(self, message):
        self._heard.put(message)
        if message.shut_down:
            self._application.end("SUCCEEDED")

    def __iter__(self):
        return iter(self._news.get, None)

    def close(self):
        self._news.put(None)

    def hear(self):
        return self._heard.get(timeout=WAIT_S)

    def tell(self, dag, *records, **flags):
        self._news.put(ToClient(records={"dag": dag, "records": records, **flags}))


class Application:
    def __init__(self, folder):
        self.id = folder.name
        self.staging_dir, self.history_dir = str(folder / "staging"), str(folder)
        (folder / "staging").mkdir(parents=True)
        self.news = queue.SimpleQueue()
        self._master = Master(self)

    def next_link(self, on_waiting):
        while isinstance(news := self.news.get(), str):
            on_waiting(news)
        if isinstance(news, Exception):
            raise news
        return news

    def new_master(self):
        self._master.close()
        self._master = Master(self)
        self.news.put(self._master)
        return self._master

    def end(self, state, diagnostics=""):
        shutil.rmtree(self.staging_dir, ignore_errors=True)
        self.news.put(Ending(state, diagnostics))
        self._master.close()

    def kill(self):
        self.end("KILLED")

    def forget(self):
        self.news.put(mc.ClusterUnreachable("gone"))
        self._master.close()


class Backend:
    conf = mc.Config()

    def __init__(self, folder):
        self._folder = folder
        self._applications = []
        self._started = queue.SimpleQueue()

    def warn_about(self, dag, conf):
        pass

    def check_room(self, what, task, conf):
        pass

    def start(self, name, conf, task):
        self._applications.append(Application(self._folder / f"app{len(self._applications)}"))
        self._started.put(self._applications[-1])
        return self._applications[-1]

    def next_application(self):
        return self._started.get(timeout=WAIT_S)

    def close(self):
        for application in self._applications:
            application.kill()


@pytest.fixture
def backend(tmp_path):
    return Backend(tmp_path)


@pytest.fixture
def client(backend):
    with mc.Client(backend, mc.Config()) as client:
        yield client
        backend.close()


@pytest.fixture
def app(client, backend):
    return backend.next_application()


def job(ballast=b""):
    dag = mc.DAG("job")
    dag.vertex("v", lambda ctx: ballast, 3)
    return dag


def test_a_new_master_gets_the_unfinished_dags_and_its_story_replaces_the_old(client, app):
    first = app.new_master()
    done, pending = client.submit(job()), client.submit(job())
    first.tell(1, finished(1), restart=True, finished=True)
    first.tell(2, task_done(2, 0), task_done(2, 1), restart=True)
    assert pending.wait_for("v", 2, WAIT_S).vertices["v"].succeeded == 2
    second = app.new_master()
    assert second.hear().submit.dag == 2
    second.tell(2, task_done(2, 2), finished(2, "FAILED"), restart=True, finished=True)
    assert [attempt.task for attempt in pending.wait(WAIT_S).attempts("v")] == [2]
    assert done.wait(WAIT_S).state == "SUCCEEDED"


def test_the_journal_supplies_an_end_that_never_arrived(client, app):
    recorded, lost = client.submit(job()), client.submit(job())
    journal = JournalWriter(app.history_dir, 1)
    journal.append([task_done(1, 0), finished(1), task_done(2, 1)])
    journal.close()
    app.end("FAILED", "Its master crashed twice.")
    assert recorded.wait(WAIT_S).state == "SUCCEEDED"
    result = lost.wait(WAIT_S)
    assert (result.state, [attempt.task for attempt in result.attempts("v")]) == ("FAILED", [1])
    assert "crashed twice" in result.diagnostics


def test_a_dag_that_crosses_the_idle_timeout_goes_to_a_new_session(client, backend, app):
    master = app.new_master()
    handle = client.submit(job(bytes(10**6)))
    master.hear()
    app.end("SUCCEEDED", "Session timed out")
    successor = backend.next_application()
    master = successor.new_master()
    assert master.hear().submit.plan.vertices[0].processor.path.startswith(successor.staging_dir)
    master.tell(1, finished(1), finished=True)
    assert handle.wait(WAIT_S).app_id == successor.id


def test_a_session_whose_end_is_not_yet_known_is_replaced(client, app):
    shutil.rmtree(app.staging_dir)
    assert client.submit(job(bytes(10**6))).app_id != app.id


def test_a_waiting_dag_says_why_and_can_be_killed(client, app):
    handle = client.submit(job())
    app.news.put("No node has room.")
    while not handle.status().waiting:
        with pytest.raises(TimeoutError, match="v 0/3"):
            handle.wait(0.01)
    assert handle.status().waiting == "No node has room."
    handle.kill()
    assert handle.wait(0).state == "KILLED"


def test_a_long_wait_for_room_is_logged(client, app, caplog, monkeypatch):
    monkeypatch.setattr("minicluster.client.handle._NOTICE_S", 0.001)
    handle = client.submit(job())
    app.news.put("No node has room.")
    while not caplog.messages:
        with pytest.raises(TimeoutError):
            handle.wait(0.02)
    assert caplog.messages == ["DAG 'job' is waiting: No node has room."]


def test_a_lost_cluster_wakes_every_waiter(client, app):
    handle = client.submit(job())
    app.news.put(mc.ClusterUnreachable("It died."))
    for wait in (handle.wait, handle.status, lambda: handle.wait_for("v")):
        with pytest.raises(mc.ClusterUnreachable, match="It died"):
            wait()


def test_records_are_not_parsed_until_they_are_asked_about(client, app):
    master = app.new_master()
    handle = client.submit(job())
    master.tell(1, b"\xff not a record", finished(1), finished=True)
    assert handle.wait(WAIT_S).state == "SUCCEEDED"
