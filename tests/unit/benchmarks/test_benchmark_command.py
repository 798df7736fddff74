import json

import pytest
from click.testing import CliRunner

from benchmarks.__main__ import main


def test_every_data_job_runs_on_a_cluster_and_passes_its_check():
    result = CliRunner().invoke(main, ["--only=data", "--scale=0.001", "--pairs=1", "--json"])
    assert result.exit_code == 0, result.output
    rows = json.loads(result.stdout[result.stdout.index("{") :])["results"]
    assert {"sort", "join", "wordcount-rows", "wordcount-columns"} == {r["benchmark"] for r in rows}
    assert all(row["medians"]["minicluster"] > 0 for row in rows)


def test_a_mistyped_name_lists_the_benchmarks():
    result = CliRunner().invoke(main, ["--only=srot"])
    assert result.exit_code == 2
    assert "'srot'" in result.output
    assert "sort" in result.output


@pytest.mark.slow
def test_a_case_of_each_wider_group_runs_and_passes_its_check():
    names = ["mixed-keys", "all-to-all", "pagerank", "tpch-q3", "sort-growth"]
    options = [f"--only={','.join(names)}", "--scale=0.001", "--pairs=1", "--json"]
    result = CliRunner().invoke(main, options)
    assert result.exit_code == 0, result.output
    rows = json.loads(result.stdout[result.stdout.index("{") :])["results"]
    assert {row["benchmark"] for row in rows} == set(names)
