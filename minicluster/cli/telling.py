"""An application's view, told in the terminal."""

from __future__ import annotations

from collections import defaultdict

import click

from minicluster.api.counters import DAG_COUNTER, is_built_in
from minicluster.cli.output import colour_of, one_line, show, show_table
from minicluster.journal.words import count, duration, size
from minicluster.web.views import View

_BAR_CELLS = 24
_DAGS_IN_FULL = 5


def tell(app: View) -> None:
    dags = app["dags"]
    _heading(f"{app['id']} {app['name']!r}", app, app["now"])
    if app["diagnostics"] and not any(dag["diagnostics"] == app["diagnostics"] for dag in dags):
        show(app["diagnostics"])
    if len(dags) > _DAGS_IN_FULL:
        show("")
        rows = ([d["number"], d["name"], d["state"], _time_of(d, d["now"])] for d in dags)
        show_table(["DAG", "NAME", "STATE", "TIME"], rows)
        show("\nThe last, and those that did not succeed, follow. For another, give --dag N.")
        dags = [dag for dag in dags if dag["state"] != "SUCCEEDED" or dag is dags[-1]]
    for dag in dags:
        show("")
        _heading(f"DAG {dag['number']} {dag['name']!r}", dag, dag["now"])
        for part in (_vertices, _waits, _findings, _slowest, _critical_path, _counters, _failure):
            part(dag)


def _time_of(subject: View, now: float) -> str:
    return duration(max(0, (subject["finished_at"] or now) - subject["submitted_at"]))


def _heading(title: str, subject: View, now: float) -> None:
    state = click.style(subject["state"], fg=colour_of(subject["state"]), bold=True)
    click.echo(f"{click.style(one_line(title), bold=True)}  {state}  {_time_of(subject, now)}")


def _section(title: str, lines: list[str]) -> None:
    if lines:
        click.secho(f"\n{title}", bold=True)
        for line in lines:
            show(f"  {one_line(line)}")


def _attempt_name(dag: View, attempt: tuple[int, int, int]) -> str:
    vertex, task, number = attempt
    return f"{dag['vertices'][vertex]['name']}, task {task}" + f", attempt {number}" * bool(number)


def _vertices(dag: View) -> None:
    def row(vertex: View) -> list[object]:
        seconds, dag_counter = vertex["task_seconds"], vertex["counters"].get(DAG_COUNTER, {})
        places = [dag_counter.get(f"{place}_LOCAL_TASKS", 0) for place in ("DATA", "RACK", "OTHER")]
        total = "?" if vertex["parallelism"] is None else f"{vertex['parallelism']:,}"
        return [
            *(vertex["name"], vertex["state"], f"{vertex['succeeded']:,}/{total}"),
            *(vertex["failed"], vertex["killed"]),
            *(duration(seconds[which]) if seconds else "-" for which in ("median", "max")),
            f"{places[0]:,}/{sum(places):,}" if any(places) else "-",
        ]

    show("")
    header = ["VERTEX", "STATE", "TASKS", "FAILED", "KILLED", "MEDIAN", "SLOWEST", "DATA-LOCAL"]
    show_table(header, map(row, dag["vertices"]))
    names = [vertex["name"] for vertex in dag["vertices"]]
    lines = [
        f"{names[edge['source']]} -> {names[edge['destination']]}: {size(edge['bytes'])}, "
        f"{count(edge['records'], 'record')} ({edge['movement'].lower().replace('_', '-')})"
        for edge in dag["edges"]
    ]
    _section("Edges", lines)


def _waits(dag: View) -> None:
    lines = []
    for wait in dag["waits"]:
        tasks = "" if wait["tasks"] is None else f"{count(wait['tasks'], 'task')} of "
        who = "" if wait["vertex"] is None else f"{tasks}{wait['vertex']!r}: "
        lines.append(who + wait["reason"])
    _section("Why tasks wait", lines)


def _findings(dag: View) -> None:
    events = [
        f"at {duration(event['time'] - dag['submitted_at'])}: "
        f"{'injected ' * (event['kind'] == 'fault')}{event['text']}"
        for event in dag["events"]
    ]
    _section("Events", events)
    lines = []
    for finding in dag["findings"]:
        lines.append(f"{finding['kind']:<11} {finding['text']}")
        lines += [f"{'':<11} {finding['advice']}"] if finding["advice"] else []
    _section("Worth a look", lines)


def _slowest(dag: View) -> None:
    lines = [
        f"{duration(task['seconds']):>9}  {_attempt_name(dag, task['attempt'])}, on {task['node']}"
        for task in dag["slowest"]
    ]
    _section("Slowest tasks", lines)


def _critical_path(dag: View) -> None:
    spent: dict[str, float] = defaultdict(float)
    for stretch in dag["critical_path"]:
        spent[stretch["kind"]] += stretch["end"] - stretch["start"]
    lines = [
        f"{duration(seconds):>9}  {share:>4.0%}  {'#' * round(share * _BAR_CELLS):<{_BAR_CELLS}}"
        f"  {kind}"
        for kind, seconds in sorted(spent.items(), key=lambda item: -item[1])
        if (share := seconds / sum(spent.values())) >= 0.005
    ]
    attempts = dict.fromkeys(filter(None, (stretch["attempt"] for stretch in dag["critical_path"])))
    if attempts:
        lines.append(" -> ".join(_attempt_name(dag, attempt) for attempt in attempts))
    _section("Critical path", lines)


def _counters(dag: View) -> None:
    lines = [
        f"{group} / {name}: {int(value):,}"
        for group, values in dag["counters"].items()
        if not is_built_in(group)
        for name, value in values.items()
    ]
    _section("The job's counters (--json has all)", lines)


def _failure(dag: View) -> None:
    if dag["diagnostics"]:
        click.secho(f"\nWhy it {'was killed' if dag['state'] == 'KILLED' else 'failed'}", bold=True)
        show(dag["diagnostics"])
