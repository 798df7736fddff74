"""The web service remembers nothing of applications whose history is gone."""

from minicluster.launch.history import ApplicationRecord
from minicluster.launch.layout import StateDir
from minicluster.web.applications import Applications


def test_the_names_of_first_dags_go_with_their_applications(tmp_path):
    records = [ApplicationRecord(id, str(tmp_path), "", "", 0, "KILLED") for id in "abc"]
    applications = Applications(StateDir(tmp_path))
    assert list(applications.first_dags(records[:2])) == ["a", "b"]
    assert list(applications.first_dags(records[1:])) == ["b", "c"]
