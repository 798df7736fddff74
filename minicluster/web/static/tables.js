// A DAG's other tabs: attempts, counters, locality and logs.

const ROWS_AT_ONCE = 100;

function outcomeNote({ cause, speculative, output_lost }) {
  return [speculative && "speculative", output_lost && "output lost", cause !== (output_lost && "OUTPUT_LOST") && cause]
    .filter(Boolean).join(" · ");
}

function attemptsTab(base, query) {
  let data, order = { column: 5, descending: true }, limit = ROWS_AT_ONCE;
  const body = h(".stack"), controls = h(".row"), total = h("span.muted.small.grow");
  let vertices;
  const kinds = select("Which attempts", [["", "All attempts"], ["trouble", "Failed or killed"], ["running", "Running"], ["again", "Retries and speculation"]], "", () => draw());
  function draw() {
    const { dag, attempts: { columns: c, outcomes, containers } } = data;
    const outcome = (i) => outcomes[c.outcome[i]], lane = (i) => containers[c.container[i]];
    const micros = (measure) => [measure, (i) => duration(measure(i) / 1e6)];
    const amount = (values, format) => [(i) => values[i], (i) => format(values[i])];
    const rank = (items, name) => {
      const names = [...new Set(items.map(name))].sort(inOrder);
      return items.map((item) => names.indexOf(name(item)));
    };
    const nodeRanks = rank(containers, (container) => container.node), stateRanks = rank(outcomes, (o) => o.state);
    // Title, what to sort by, and what to show.
    const columns = [
      ["Attempt", (i) => c.vertex[i] * 2 ** 40 + c.task[i] * 2 ** 10 + c.number[i], (i) => {
        const attempt = [c.vertex[i], c.task[i], c.number[i]];
        return [swatch(vertexHue(c.vertex[i])), attemptLink(attempt, attemptName(dag, attempt))];
      }],
      ["State", (i) => stateRanks[c.outcome[i]], (i) => [pill(outcome(i).state), " ", h("span.muted.small", null, outcomeNote(outcome(i)))]],
      ["Node", (i) => nodeRanks[c.container[i]] ?? -1, (i) => (lane(i) ? [lane(i).node, " ", h("span.muted", null, shortContainer(lane(i).id))] : "–")],
      ["#Start", ...micros((i) => c.began[i])],
      ["#Queued", ...micros((i) => c.began[i] - c.queued[i])],
      ["#Work", ...micros((i) => Math.max(0, c.ended[i] - c.began[i] - c.input_wait[i]))],
      ["#Input wait", ...micros((i) => c.input_wait[i])],
      ["#Fetched", ...amount(c.fetched_bytes, size)],
      ["#Records in", ...amount(c.records_in, number)],
      ["#Records out", ...amount(c.records_out, number)],
    ];
    const isWanted = { "": () => true, trouble: (i) => outcome(i).cause, running: (i) => outcome(i).state === "RUNNING", again: (i) => c.number[i] }[kinds.value];
    const vertex = vertices.value === "" ? null : Number(vertices.value), key = columns[order.column][1], sign = order.descending ? -1 : 1;
    const rows = [...c.task.keys()].filter((i) => (vertex == null || c.vertex[i] === vertex) && isWanted(i)).sort((a, b) => sign * (key(a) - key(b)));
    const header = (title, attributes, column) => {
      const isSorted = column === order.column;
      const onclick = () => draw((order = { column, descending: isSorted ? !order.descending : column > 3 }));
      return h("th", { ...attributes, "aria-sort": isSorted && (order.descending ? "descending" : "ascending") },
        h("button", { onclick }, title, isSorted && (order.descending ? " ↓" : " ↑")));
    };
    put(total, count(rows.length, "attempt"));
    put(body, rows.length
      ? table(columns.map(([title]) => title), rows.slice(0, limit).map((i) => columns.map(([, , cell]) => cell(i))), header)
      : empty("No such attempts."),
    rows.length > limit && h("button", { onclick: () => draw((limit *= 3)) }, `Show more (${number(rows.length - limit)} left)`));
  }
  function show(fresh) {
    data = fresh;
    if (!vertices) {
      const names = data.dag.vertices.map((vertex, index) => [index, shorten(vertex.name, 40)]);
      vertices = select("Vertex", [["", "All vertices"], ...names], query.get("vertex") ?? "", () => draw());
      put(controls, total, vertices, kinds);
    }
    draw();
  }
  return { element: card(null, controls, body), show, needs: "attempts" };
}

/** Users' own groups first. */
function counterGroups(counters) {
  const isBuiltIn = (group) => /^(Task|DAG)Counter/.test(group);
  return Object.entries(counters).sort(([a], [b]) => isBuiltIn(a) - isBuiltIn(b));
}

function countersTab() {
  let dag;
  const body = h(".stack.counters"), box = searchBox("Filter", () => draw());
  function draw() {
    const cards = counterGroups(dag.counters).map(([group, values]) => {
      const rows = Object.entries(values).filter(([name]) => matches(box, group, name)).map(([name, total]) => [
        h("span.mono", { title: name }, name), h("b", null, number(total)),
        ...dag.vertices.map((vertex) => counter(vertex, group, name)).map((n) => (n ? number(n) : h("span.muted", null, "–"))),
      ]);
      return rows.length > 0 && card(group, table(["Counter", "#Total", ...dag.vertices.map((vertex) => `#${vertex.name}`)], rows));
    });
    put(body, cards.some(Boolean) ? cards : card(null, empty("No such counters.")));
  }
  const note = h("span.muted.small.grow", null, "Summed over each task's final successful attempt.");
  return { element: h(".stack", null, h(".row", null, note, box), body), show: (data) => draw((dag = data.dag)) };
}

const LOCALITIES = [["DATA_LOCAL", "On its node", "--v1"], ["RACK_LOCAL", "On its rack", "--v3"], ["OTHER_LOCAL", "Elsewhere", "--bad"]];

function localityTab() {
  const element = h(".stack");
  const legend = (keys) => h(".legend", null, keys.map(([text, hue]) => h("span", null, swatch(hue), text)));
  function show({ dag, attempts }) {
    const placed = dag.vertices.map((vertex, index) => {
      const parts = LOCALITIES.map(([name, , hue]) => [counter(vertex, "DAGCounter", `${name}_TASKS`), hue]);
      parts.push([vertex.succeeded - sum(parts, ([tasks]) => tasks), "--idle"]);
      return [vertexName(dag, index), meter(parts, vertex.succeeded, ".meter.wide"), ...parts.map(([tasks]) => number(tasks))];
    });
    const fetched = dag.vertices.flatMap((vertex, index) => {
      const all = taskCounter(vertex, "SHUFFLE_BYTES"), remote = Math.min(all, taskCounter(vertex, "SHUFFLE_BYTES_HTTP"));
      return all ? [[vertexName(dag, index), meter([[all - remote, "--v1"], [remote, "--v0"]], all, ".meter.wide"), size(all - remote), size(remote)]] : [];
    });
    const read = dag.vertices.flatMap((vertex, index) => {
      const parts = LOCALITIES.map(([name, , hue]) => [taskCounter(vertex, `${name}_BYTES`), hue]), all = sum(parts, ([bytes]) => bytes);
      return all ? [[vertexName(dag, index), meter(parts, all, ".meter.wide"), ...parts.map(([bytes]) => size(bytes))]] : [];
    });
    const places = LOCALITIES.map(([, title]) => `#${title}`);
    put(element,
      card("Where tasks ran, relative to their data or hint",
        table(["Vertex", "", ...places, "#No preference"], placed),
        legend([...LOCALITIES.map(([, ...key]) => key), ["No preference", "--idle"]])),
      read.length > 0 && card("Where the blocks that tasks read were stored", table(["Vertex", "", ...places], read)),
      fetched.length > 0 && card("Where shuffled input came from",
        table(["Vertex", "", "#From its own node", "#Over HTTP"], fetched), legend([["From its own node", "--v1"], ["Over HTTP", "--v0"]])),
      card("Work by node", workByNode(attempts)));
  }
  return { element, show, needs: "attempts" };
}

function workByNode({ columns, outcomes, containers, racks }) {
  const nodes = new Map([...Object.keys(racks), ...containers.map((container) => container.node)].sort(inOrder)
    .map((id) => [id, { attempts: 0, local: 0, failed: 0, micros: 0 }]));
  columns.container.forEach((lane, i) => {
    if (lane < 0) return;
    const node = nodes.get(containers[lane].node), outcome = outcomes[columns.outcome[i]];
    node.attempts += 1;
    node.local += outcome.locality === "DATA_LOCAL";
    node.failed += outcome.state === "FAILED";
    node.micros += columns.ended[i] - columns.began[i];
  });
  const most = Math.max(...[...nodes.values()].map((node) => node.micros));
  return table(["Node", "", "#Busy", "#Attempts", "#Data-local", "#Failed"], [...nodes].map(([id, node]) => [
    [id, " ", h("span.muted", null, racks[id])], meter([[node.micros, "--accent"]], most, ".meter.wide"), duration(node.micros / 1e6),
    number(node.attempts), number(node.local), h("span", { class: node.failed > 0 && "bad" }, number(node.failed)),
  ]));
}

function logsTab() {
  let data;
  const body = h(".stack"), box = searchBox("Search", () => draw()), note = h("span.muted.small.grow");
  function draw() {
    const { dag, logs: { logs, total } } = data;
    const owner = (log) => (log.attempt ? attemptName(dag, log.attempt) : log.is_master ? "Application master" : "Container, before its first attempt");
    const shown = logs.filter((log) => matches(box, owner(log), log.text));
    put(note, total > logs.length ? [`${number(logs.length)} of ${number(total)} logs. For all of them, use `, h("code", null, "minicluster logs")] : count(total, "log"));
    put(body, shown.map((log) => h(".stack.tight", null,
      h(".row", null, h("h2", null, log.attempt ? attemptLink(log.attempt, owner(log)) : owner(log)),
        h(`span.pill.${log.stream === "stderr" ? "warn" : "muted"}`, null, log.stream),
        h("span.muted.small", { title: log.container }, `container ${shortContainer(log.container)}`)),
      h("pre", null, log.text))), !shown.length && empty(total ? "No log matches." : "Nothing has been printed."));
  }
  const drawIfNew = whenChanged(draw);
  return { element: card(null, h(".row", null, note, box), body), show: (fresh) => drawIfNew((data = fresh).logs), needs: "logs" };
}
