"""The client's node actors: one on each Ray node that has CPUs, for as long as that node lives."""

from __future__ import annotations

import contextlib
import ipaddress
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from minicluster.api.config import Config, cluster
from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.fs.inputs import InputPath
from minicluster.launch.layout import Run
from minicluster.on_ray.facts import NodeFacts, NodeTable
from minicluster.on_ray.node_actor import NodeActor, view_of
from minicluster.rpc import tls, tokens

log = logging.getLogger("minicluster")

ANSWER_TIMEOUT_S = 60
_LOOK_INTERVAL_S = 1.0
_ADMISSIONS_AT_ONCE = 64


class SharedPath(NamedTuple):
    """A path that every node has to see, and the words for one that does not."""

    path: InputPath
    what: str
    cure: str


def _version_probe() -> Callable[[], dict[str, str]]:
    def versions() -> dict[str, str]:  # Nested, so that it is sent by value.
        import sys

        try:
            from minicluster import __version__ as own
        except ImportError:
            own = "missing"
        return {"Python": "{}.{}".format(*sys.version_info), "minicluster": own}

    return versions


class Nodes:
    """`changed` guards `table`, and is notified when that is replaced."""

    def __init__(self, conf: Config, run: Run, required: list[SharedPath]) -> None:
        """Raises Refused unless each node has our versions and sees the `required` paths."""
        self._conf = conf
        self._run = run
        self._required = required
        self.changed = threading.Condition()
        self.table = NodeTable(0, {}, frozenset())
        self.token = tokens.new_secret()
        self._actors: dict[str, Any] = {}
        self._tried: set[str] = set()  # Running, being admitted, or refused.
        self._closed = threading.Event()
        self._threads = ThreadPoolExecutor(_ADMISSIONS_AT_ONCE, "minicluster-ray")
        self._probe = ray.remote(_version_probe())
        self._actor_class: Any = ray.remote(NodeActor)
        nodes = self._look()
        exposed = any(not ipaddress.ip_address(node.ip).is_loopback for node in nodes.values())
        encrypts = dict(conf).get(cluster.TLS.name, exposed)
        self.tls = tls.new_identity() if encrypts else ""
        self._follower = threading.Thread(target=self._follow, name="ray nodes", daemon=True)
        try:
            for admission in [self._start_admitting(node) for node in nodes.values()]:
                admission.result()
            if not self.table.running:
                raise ClusterUnreachable("The Ray cluster has no node with a CPU that answers.")
        except BaseException:
            self.close()
            raise
        self._follower.start()

    def check_seen(self, paths: list[SharedPath]) -> None:
        views = _views(paths)
        for id, answer in self.call_each(lambda actor: actor.find_unseen.remote(views)).items():
            if node := self.table.running.get(id):
                _refuse_unseen(node, paths, answer)

    def call_each(self, call: Callable[[Any], Any]) -> dict[str, Any]:
        """The answers by node. One that is lost meanwhile, or stays silent, gives none."""
        with self.changed:
            futures = {id: self.notifying(call(actor)) for id, actor in self._actors.items()}
            self.changed.wait_for(
                lambda: all(f.done() or id not in self._actors for id, f in futures.items()),
                ANSWER_TIMEOUT_S,
            )
        return {id: f.result() for id, f in futures.items() if f.done() and not f.exception()}

    def notifying(self, reference: Any) -> Future[Any]:
        """The future of a call, whose end notifies `changed`."""
        future: Future[Any] = reference.future()
        # On a thread of ours: Ray's own must not wait for a lock held around a call to Ray.
        future.add_done_callback(lambda _: threading.Thread(target=self.notify).start())
        return future

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def close(self) -> None:
        with self.changed:
            self._closed.set()
            self.changed.notify_all()
        # A call to Ray that overlaps the end of the connection crashes the process.
        if self._follower.is_alive():
            self._follower.join()
        self._threads.shutdown(cancel_futures=True)
        self.call_each(lambda actor: actor.stop.remote())
        for id in list(self._actors):
            self._lose(id)

    def _look(self) -> Mapping[str, NodeFacts]:
        return {
            node["NodeID"]: NodeFacts(
                id=node["NodeID"],
                ip=node["NodeManagerAddress"],
                rack=node["Labels"].get("ray.io/availability-zone", "default"),
                memory_mb=int(node["Resources"].get("memory", 0)) >> 20,
                vcores=int(node["Resources"]["CPU"]),
                folder="",
                history=str(self._run.state.history),
                shuffle_url="",
            )
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
        }

    def _follow(self) -> None:
        """Ray has no public stream of node events, but a broken call to an actor comes at once."""
        while not self._closed.wait(_LOOK_INTERVAL_S):
            with contextlib.suppress(RayError, RuntimeError):  # The head is away, or we closed.
                alive = self._look()
                for id in self.table.running.keys() - alive.keys():
                    self._lose(id)
                for id in alive.keys() - self._tried:
                    self._start_admitting(alive[id]).add_done_callback(_warn_if_refused)

    def _start_admitting(self, node: NodeFacts) -> Future[None]:
        self._tried.add(node.id)
        return self._threads.submit(self._admit, node)

    def _admit(self, node: NodeFacts) -> None:
        here = NodeAffinitySchedulingStrategy(node.id, soft=False)
        options = {"num_cpus": 0, "scheduling_strategy": here}
        get, actor = self._get, None
        try:
            _refuse_other_versions(node, get(self._probe.options(**options).remote()))
            actor = self._actor_class.options(**options).remote()
            started = actor.start.remote(
                node, self._conf, self.token, self.tls, str(self._run.path)
            )
            node = get(started)
            unseen = get(actor.find_unseen.remote(_views(self._required)))
            _refuse_unseen(node, self._required, unseen)
        except (RayError, Refused) as error:
            self._publish(node.id, None)
            if actor:
                ray.kill(actor)
            if isinstance(error, RayTaskError):
                raise Refused(f"{_name(node)} cannot be used: {error.cause}") from None
            if isinstance(error, Refused):
                raise
            if not self._closed.is_set():
                log.warning("%s does not answer: %s", _name(node), error)
            self._tried.discard(node.id)
            return
        with self.changed:
            self._actors[node.id] = actor
            self._publish(node.id, node)
        lose = threading.Thread(target=self._lose, args=(node.id, actor), daemon=True)
        actor.serve.remote().future().add_done_callback(lambda _: lose.start())

    def _get(self, reference: Any) -> Any:
        future = self.notifying(reference)
        with self.changed:
            self.changed.wait_for(lambda: future.done() or self._closed.is_set(), ANSWER_TIMEOUT_S)
        if not future.done():
            raise RayError(f"it was silent for {ANSWER_TIMEOUT_S} s")
        return future.result()

    def _lose(self, id: str, actor: Any = None) -> None:
        with self.changed:
            if id in self._actors and (actor is None or actor is self._actors[id]):
                ray.kill(self._actors.pop(id))
                self._tried.discard(id)
                self._publish(id, None)

    def _publish(self, id: str, node: NodeFacts | None) -> None:
        with self.changed:
            version, running, unusable = self.table
            others = {key: facts for key, facts in running.items() if key != id}
            if node:
                self.table = NodeTable(version + 1, others | {id: node}, unusable - {id})
            else:
                self.table = NodeTable(version + 1, others, unusable | {id})
            self.changed.notify_all()


def _name(node: NodeFacts) -> str:
    return f"The Ray node {node.ip} ({node.id[:8]})"


def _views(paths: list[SharedPath]) -> list[tuple[InputPath, str]]:
    return [(shared.path, view_of(shared.path)) for shared in paths]


def _refuse_unseen(
    node: NodeFacts, paths: list[SharedPath], answer: tuple[int, str] | None
) -> None:
    if answer:
        _, what, cure = paths[answer[0]]
        raise Refused(f"{_name(node)} does not see {what} as the client does: {answer[1]}. {cure}")


def _refuse_other_versions(node: NodeFacts, theirs: dict[str, str]) -> None:
    for name, version in _version_probe()().items():
        if theirs[name] != version:
            raise Refused(
                f"{_name(node)} has {name} {theirs[name]}, and this client has {version}. "
                f"Install {name} {version} where Ray runs on every node."
            )


def _warn_if_refused(admission: Future[None]) -> None:
    if not admission.cancelled() and isinstance(error := admission.exception(), Refused):
        log.warning("%s It gets no tasks.", error)
