"""YARN's REST API through its usual client, the metrics, and who is answered."""

import time

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from yarn_api_client import ResourceManager
from yarn_api_client.errors import APIError

from minicluster.rpc import tokens
from minicluster.web import tickets


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def bearer(site):
    def sign(request):
        request.headers["Authorization"] = f"Bearer {site.token}"
        return request

    return sign


@pytest.fixture
def yarn(site, bearer):
    return ResourceManager([site.url], auth=bearer)


def ids(answer):
    return [app["id"] for app in answer.data["apps"]["app"]]


def test_yarn_client_lists_nodes_and_metrics(yarn, stuck):
    assert yarn.cluster_information().data["clusterInfo"]["state"] == "STARTED"
    nodes = yarn.cluster_nodes().data["nodes"]["node"]
    assert [(n["id"], n["rack"], n["state"], n["usedVirtualCores"]) for n in nodes] == [
        ("node-0", "/rack-0", "RUNNING", 1),
        ("node-1", "/rack-1", "RUNNING", 1),
        ("node-2", "/rack-0", "LOST", 0),
    ]
    assert yarn.cluster_node("node-1").data["node"] == nodes[1]
    metrics = yarn.cluster_metrics().data["clusterMetrics"]
    expected = {"activeNodes": 2, "lostNodes": 1, "appsRunning": 1, "availableVirtualCores": 0}
    expected |= {"containersAllocated": 3, "containersPending": 3}
    assert {name: metrics[name] for name in expected} == expected
    assert yarn.cluster_scheduler_queue("default")["numApplications"] == 1


def test_yarn_client_lists_applications_and_kills_one(yarn, site, stuck):
    done, running = site.result.app_id, stuck.app_id
    assert ids(yarn.cluster_applications(states=["RUNNING"])) == [running]
    assert ids(yarn.cluster_applications(final_status="SUCCEEDED", limit=1)) == [done]
    assert ids(yarn.cluster_applications(application_types=["MAPREDUCE"])) == []
    app = yarn.cluster_application(running).data["app"]
    assert (app["finalStatus"], app["progress"], app["runningContainers"]) == ("UNDEFINED", 0, 3)
    assert ids(yarn.cluster_applications(started_time_begin=app["startedTime"])) == [running]
    counts = yarn.cluster_application_statistics(states=["RUNNING"]).data["appStatInfo"]
    assert counts["statItem"] == [{"state": "RUNNING", "type": "*", "count": 1}]
    [attempt] = yarn.cluster_application_attempts(running).data["appAttempts"]["appAttempt"]
    containers = yarn.cluster_application_attempt_containers(running, attempt["appAttemptId"])
    assert containers.data["container"][0]["containerId"] == attempt["containerId"]

    assert yarn.cluster_application_kill(running).data == {"state": "KILLED"}
    assert stuck.wait(30).state == "KILLED"
    assert yarn.cluster_application_state(running).data == {"state": "KILLED"}
    assert yarn.cluster_application_kill(done).data == {"state": "FINISHED"}
    with pytest.raises(APIError, match=r"404.*not found"):
        yarn.cluster_application("application_1_0001")


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "/ws/v1/cluster/nodes?states=lost", 200, "node-2"),
        ("GET", "/ws/v1/cluster/apps?states=DONE", 400, "Choose from NEW"),
        ("GET", "/ws/v1/cluster/apps?limit=-1", 400, "whole number"),
        ("PUT", "/ws/v1/cluster/apps/APP/state", 400, "KILLED"),
        ("GET", "/api/apps/..%2F..%2Fruns", 404, "No application"),
        ("GET", "/api/apps/APP/dags/7", 404, "It has: 1."),
        ("GET", "/api/apps/APP/dags/1/attempts/9/0/0", 404, "no such attempt"),
    ],
)
def test_answers_say_what_is_wrong(site, bearer, method, path, status, words):
    url = site.url + path.replace("APP", site.result.app_id)
    answer = requests.request(method, url, auth=bearer)
    assert (answer.status_code, words in answer.text) == (status, True)


def test_metrics_parse(site, bearer, stuck):
    text = requests.get(f"{site.url}/metrics", auth=bearer).text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def value(name, **labels):
        [found] = [s for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return found.value

    assert [value("minicluster_node_up", node=f"node-{n}") for n in range(3)] == [1, 1, 0]
    assert value("minicluster_applications", state="RUNNING") == 1
    assert value("minicluster_vertex_attempts", vertex="hang", state="WAITING") == 3


def test_every_path_needs_the_token(site):
    app = f"/api/apps/{site.result.app_id}"
    paths = ["/", "/cluster", "/metrics", "/api/cluster", app, f"{app}/dags/1/logs", "/nowhere"]
    wrong = [{}, {"Authorization": "Bearer nope"}, {"Authorization": "Bearer "}]
    for path in [*paths, "/ws/v1/cluster/apps", "/?token=nope", "/?token=ticket-x:y"]:
        assert {requests.get(site.url + path, headers=h).status_code for h in wrong} == {401}, path
    kill = f"{site.url}/ws/v1/cluster/apps/{site.result.app_id}/state"
    assert requests.put(kill, json={"state": "KILLED"}).status_code == 401


def test_only_a_fresh_ticket_or_the_token_itself_gets_a_cookie(site, monkeypatch):
    assert requests.get(f"{site.url}/?token={site.token}").status_code == 200
    of_a_node = tokens.issue(site.token, "node/node-0")
    assert requests.get(f"{site.url}/?token={of_a_node}").status_code == 401
    an_hour_ago = time.time() - 3600
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: an_hour_ago)
        stale = tickets.link(site.url, site.token)
    assert requests.get(stale).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example:80"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
    ],
)
def test_foreign_hosts_and_origins_are_refused_even_with_the_token(site, bearer, headers, status):
    assert requests.get(site.url, headers=headers, auth=bearer).status_code == status
