// A DAG's first tab: what happened, and what to look at.

const FINDINGS = { failure: ["Failure", "bad"], rerun: ["Rerun", "warn"], skew: ["Skew", "warn"], slow: ["Slow", "warn"], spill: ["Spill", "warn"], speculation: ["Speculation", "accent"] };
const EVENTS = { fault: ["Fault", "fault"], lost: ["Node", "bad"], blacklisted: ["Node", "warn"], joined: ["Node", "good"], master: ["Master", "warn"] };
const WAITS = { dag: "Queued", planning: "Planning", manager: "Held back", container: "Container", inputs: "Inputs" };
const STRETCH_HUES = { running: "--v0", "waiting for a container": "--v3", "failed and lost work": "--bad", planning: "--idle", committing: "--v1", "behind an earlier DAG": "--v2" };

const attemptName = (dag, [vertex, task, tries]) => `${dag.vertices[vertex].name}, task ${task}${tries ? `, attempt ${tries}` : ""}`;

function overviewTab(base) {
  const element = h(".stack");
  return { element, show: ({ dag }) => put(element,
    dag.diagnostics && card(dag.state === "KILLED" ? "Why it was killed" : "Why it failed", h("pre.bad", null, dag.diagnostics)) || null,
    overviewStats(dag),
    card(null, graph(dag, base)),
    dag.waits.length > 0 && waitsCard(dag),
    h(".split", null, findingsCard(dag), criticalPathCard(dag, base)),
    verticesCard(dag)) };
}

function overviewStats(dag) {
  const total = (field) => sum(dag.vertices, (vertex) => vertex[field] ?? 0);
  const isOpen = dag.vertices.some((vertex) => vertex.parallelism == null);
  return stats([
    ["Time", duration((dag.finished_at ?? dag.now) - dag.submitted_at)],
    ["Tasks done", `${number(total("succeeded"))} / ${number(total("parallelism"))}${isOpen ? "+" : ""}`],
    ["Failed attempts", number(total("failed")), total("failed") > 0 && "bad"],
    ["Killed attempts", number(total("killed")), total("killed") > 0 && "warn"],
    ["Shuffled", size(sum(dag.edges, (edge) => edge.bytes))],
    ["Containers", number(counter(dag, "DAGCounter", "TOTAL_CONTAINERS_USED"))],
  ]);
}

function findingRow([label, hue], text, advice, last) {
  return [h(`span.pill.${hue}`, null, label), h("", null, h("p", null, text), advice ? h("p.muted.small", null, advice) : null), h("span.small", null, last)];
}

function waitsCard(dag) {
  return card("Why tasks wait", h(".findings.waits", null, dag.waits.map(({ vertex, tasks, kind, reason }) => {
    const who = vertex == null ? "The whole DAG" : tasks == null ? vertex : `${count(tasks, "task")} of ${vertex}`;
    return findingRow([WAITS[kind], "accent"], [h("b", null, who), ": ", reason]);
  })));
}

function findingsCard(dag) {
  const rows = [
    ...dag.events.slice(0, 12).map((event) => findingRow(EVENTS[event.kind], event.text, null, h("span.muted", null, `at ${duration(event.time - dag.submitted_at)}`))),
    dag.events.length > 12 && findingRow(["More", "muted"], `${number(dag.events.length - 12)} more events are on the timeline.`),
    ...dag.findings.map(({ kind, text, advice, attempt }) => findingRow(FINDINGS[kind], text, advice, attempt && attemptLink(attempt, "Inspect"))),
  ].filter(Boolean);
  return card("Worth a look", rows.length ? h(".findings", null, rows) : empty("No failures, stragglers, skew or spills."));
}

function criticalPathCard(dag, base) {
  const length = (stretch) => stretch.end - stretch.start, total = sum(dag.critical_path, length);
  const kinds = Object.entries(STRETCH_HUES)
    .map(([kind, hue]) => [kind, hue, sum(dag.critical_path.filter((stretch) => stretch.kind === kind), length)])
    .filter(([, , seconds]) => seconds >= total / 200).sort((a, b) => b[2] - a[2]);
  return card(null,
    h(".row", null, h("h2.grow", null, "Where the time went"), h("a.small", { href: `${base}/timeline` }, "Timeline")),
    meter(dag.critical_path.map((stretch) => [length(stretch), STRETCH_HUES[stretch.kind]]), total, ".meter.tall"),
    table(["On the critical path", "#Time", "#Share"], kinds.map(([kind, hue, seconds]) =>
      [[swatch(hue), kind[0].toUpperCase() + kind.slice(1)], duration(seconds), percent(seconds, total)])),
    dag.slowest.length > 0 && table(["Slowest tasks", "Node", "#Work"], dag.slowest.slice(0, 3).map(({ attempt, node, seconds }) =>
      [attemptLink(attempt, attemptName(dag, attempt)), node, duration(seconds)])));
}

function verticesCard(dag) {
  const columns = ["Vertex", "State", "#Tasks", "#Fastest", "#Median", "#Slowest", "#Records in", "#Records out", "#Fetched", "#Spilled"];
  return card(null, table(columns, dag.vertices.map((vertex, index) => {
    const of = (...names) => sum(names, (name) => taskCounter(vertex, name));
    return [
      vertexName(dag, index), pill(vertex.state), vertex.parallelism == null ? "?" : number(vertex.parallelism),
      ...["min", "median", "max"].map((which) => (vertex.task_seconds ? duration(vertex.task_seconds[which]) : "–")),
      number(of("INPUT_RECORDS_PROCESSED", "REDUCE_INPUT_RECORDS")), number(of("OUTPUT_RECORDS")),
      size(of("SHUFFLE_BYTES")), size(vertex.spilled_bytes),
    ];
  })));
}
