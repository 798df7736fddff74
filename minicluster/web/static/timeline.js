// Attempts on a canvas, a lane for each container. Only the lanes in view are drawn, and attempts
// that share a pixel are drawn once. Times are microseconds since the DAG's submission.

const LANES = { left: 132, right: 10, axis: 22, chart: 46, flags: 26, height: 24, gap: 8, tallest: 1200 };
const LANES_TOP = LANES.axis + LANES.chart + LANES.flags;

function timelineTab() {
  const canvas = h("canvas", { role: "img", "aria-label": "Attempts over time. The Attempts tab lists the same." });
  const filler = h(""), frame = h(".timeline", { onscroll: () => draw() }, canvas, filler), legend = h(".legend");
  const pathBox = h("input", { type: "checkbox", checked: "", onchange: () => draw() });
  let model, zoomed = null, drag = null, scale;

  const span = () => zoomed ?? [0, model.end];
  function draw() {
    if (!model || !frame.clientWidth) return;
    const width = frame.clientWidth, height = Math.min(model.height, LANES.tallest);
    frame.style.height = canvas.style.height = `${height}px`;
    filler.style.height = `${model.height - height}px`;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const [from, to] = span(), perPixel = (to - from) / (width - LANES.left - LANES.right);
    scale = { from, to, perPixel, width, height, scroll: frame.scrollTop,
      x: (time) => Math.max(-9e3, Math.min(9e4, LANES.left + (time - from) / perPixel)),
      time: (x) => from + (x - LANES.left) * perPixel };
    paintTimeline(canvas.getContext("2d"), model, scale, pathBox.checked, drag);
  }
  function zoomTo(from, to) {
    const length = Math.min(model.end, Math.max(200, to - from)), start = Math.max(0, Math.min(from, model.end - length));
    zoomed = length < model.end ? [start, start + length] : null;
    draw();
  }
  function zoomBy(factor, centre = (span()[0] + span()[1]) / 2) {
    zoomTo(...span().map((edge) => centre + (edge - centre) * factor));
  }
  const isSelection = () => drag && Math.abs(drag[1] - drag[0]) > 4;

  canvas.onpointerdown = (event) => {
    drag = [event.offsetX, event.offsetX];
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag) {
      drag[1] = event.offsetX;
      return draw();
    }
    const hit = hitTest(model, scale, event.offsetX, event.offsetY);
    canvas.style.cursor = hit.attempt ? "pointer" : "";
    showTooltip(event, hit.lines);
  };
  canvas.onpointerup = (event) => {
    const range = isSelection() && drag.map(scale.time).sort((a, b) => a - b);
    drag = null;
    showTooltip();
    if (range) return zoomTo(...range);
    draw();
    const { attempt } = hitTest(model, scale, event.offsetX, event.offsetY);
    if (attempt) location.hash = withAttempt(attempt);
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => showTooltip();
  canvas.ondblclick = () => zoomTo(0, Infinity);
  canvas.onwheel = (event) => {
    const sideways = event.shiftKey ? event.deltaY || event.deltaX : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) zoomBy(Math.exp(Math.max(-0.4, Math.min(0.4, event.deltaY / 100))), scale.time(event.offsetX));
    else if (sideways) zoomTo(...span().map((edge) => edge + sideways * scale.perPixel));
    else return;
    event.preventDefault();
  };

  const button = (text, label, onclick) => h("button", { title: label, "aria-label": label, onclick }, text);
  const element = card(null, h(".row", null,
    h("span.muted.small.grow", null, "Click an attempt for its logs. Drag to zoom, Shift-scroll to pan, double-click to see all."),
    h("label.small", null, pathBox, " Critical path"),
    button("−", "Zoom out", () => zoomBy(2)), button("+", "Zoom in", () => zoomBy(0.5)),
    button("All", "Show all", () => zoomTo(0, Infinity))), frame, legend);
  function show({ dag, attempts }) {
    model = timelineModel(dag, attempts);
    const key = (mark, text) => h("span", null, mark, text);
    put(legend, dag.vertices.map((_, index) => key(vertexName(dag, index))),
      key(swatch("--bad"), "failed"), key(swatch("--idle"), "killed"),
      key(h("span.swatch", { style: { background: "repeating-linear-gradient(135deg, var(--bad) 0 1.5px, var(--v0) 0 4px)" } }), "output lost"),
      key(h("span.swatch", { style: { background: "var(--v0)", opacity: 0.3 } }), "waiting for input"),
      key(h("span.swatch.dashed"), "speculative"), key(h("span.swatch.outline"), "critical path"),
      key(h("span.swatch.thin", { style: { background: "var(--bad)" } }), "retry"),
      key(h("span.swatch", { style: { background: "var(--idle)", opacity: 0.25 } }), "container starting or idle"));
    draw();
  }
  return { element, show, redraw: draw, needs: "attempts" };
}

function timelineModel(dag, { columns, outcomes, containers, still_queued, racks }) {
  const micros = (time) => (time - dag.submitted_at) * 1e6;
  const lanes = containers.map((container) => ({ ...container, attempts: [] }));
  const retried = new Map(), wanted = new Map(dag.critical_path.filter((s) => s.attempt).map((s) => [s.attempt.join(), null]));
  const wantedTasks = new Set(dag.critical_path.map((stretch) => stretch.attempt?.[1]));
  const keyOf = (i, back = 0) => [columns.vertex[i], columns.task[i], columns.number[i] - back].join();
  columns.container.forEach((lane, i) => {
    if (lane < 0) return;
    lanes[lane].attempts.push(i);
    if (columns.number[i]) retried.set(keyOf(i, 1), i);
    if (wantedTasks.has(columns.task[i]) && wanted.has(keyOf(i))) wanted.set(keyOf(i), i);
  });
  const retries = [];
  columns.container.forEach((lane, i) => {
    if (retried.size && lane >= 0 && retried.has(keyOf(i))) retries.push([i, retried.get(keyOf(i))]);
  });
  const events = dag.events.map((event) => ({ ...event, at: micros(event.time) }));
  const nodes = new Map([...Object.keys(racks), ...lanes.map((lane) => lane.node)].sort(inOrder).map((id) => [id, { id, rack: racks[id], lanes: [] }]));
  for (const lane of lanes) if (lane.attempts.length || lane.is_master) nodes.get(lane.node).lanes.push(lane);
  let y = LANES_TOP;
  const shown = [...nodes.values()].filter((node) => node.lanes.length || events.some((event) => event.nodes.includes(node.id)));
  for (const node of shown) {
    node.top = y;
    node.lanes.forEach((lane, index) => (lane.y = y + LANES.gap / 2 + index * LANES.height));
    node.bottom = y += Math.max(2, node.lanes.length) * LANES.height + LANES.gap;
  }
  return {
    dag, columns, outcomes, lanes, nodes: shown, events, retries, height: y + 1,
    end: Math.max(1000, micros(dag.finished_at ?? dag.now)),
    path: [...wanted.values()].filter((i) => i != null),
    joined: Float64Array.from(columns.queued.concat(still_queued)).sort(),
    left: Float64Array.from(columns.began).sort(),
  };
}

/** How many of the sorted times are at or before this one. */
function countUpTo(times, time) {
  let low = 0, high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

const queuedAt = (model, time) => countUpTo(model.joined, time) - countUpTo(model.left, time);

function hitTest(model, scale, x, y) {
  if (!model || x < LANES.left) return {};
  const time = scale.time(x), { columns, dag } = model;
  if (y < LANES.axis + LANES.chart) return { lines: [`${count(queuedAt(model, time), "task")} waiting for a container at ${duration(time / 1e6)}`] };
  if (y < LANES_TOP) {
    const near = model.events.filter((event) => Math.abs(scale.x(event.at) - x) < 10);
    return { lines: near.length ? near.map((event) => `${event.text}, at ${duration(event.at / 1e6)}`) : null };
  }
  const lane = model.lanes.find((lane) => y + scale.scroll >= lane.y && y + scale.scroll < lane.y + LANES.height);
  let best = null, nearest = 3 * scale.perPixel;
  for (const i of lane?.attempts ?? []) {
    const distance = Math.max(0, columns.began[i] - time, time - columns.ended[i]);
    if (distance < nearest) [best, nearest] = [i, distance];
  }
  if (best == null) return {};
  const attempt = [columns.vertex[best], columns.task[best], columns.number[best]], outcome = model.outcomes[columns.outcome[best]];
  const took = (micros) => duration(micros / 1e6), waited = columns.input_wait[best];
  return { attempt, lines: [
    h("b", null, attemptName(dag, attempt)),
    h("span", { class: tone(outcome.state) }, sentence(outcome.state), outcomeNote(outcome) && ` · ${outcomeNote(outcome)}`),
    `Ran ${took(columns.ended[best] - columns.began[best])}${waited ? `, of which ${took(waited)} waiting for input` : ""}`,
    `Waited ${took(columns.began[best] - columns.queued[best])} for container ${shortContainer(lane.id)} on ${lane.node}`,
  ] };
}

function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  put(tooltip, lines.map((line) => h("", null, line)));
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
}
