// A DAG drawn from left to right, with each vertex's progress and each edge's bytes.

const BOX = { width: 204, height: 86, gapX: 156, gapY: 26, margin: 6, passage: 34 };

/** Vertices come in topological order. An edge gets a place of its own in each column it crosses. */
function layOut({ vertices, edges }) {
  const places = vertices.map(() => ({ column: 0, height: BOX.height, before: [] }));
  places.forEach((place, index) => {
    for (const edge of edges) {
      if (edge.destination === index) place.column = Math.max(place.column, places[edge.source].column + 1);
    }
  });
  const all = [...places];
  const routes = edges.map((edge) => {
    const route = [places[edge.source]], last = places[edge.destination];
    for (let column = route[0].column + 1; column < last.column; column++) {
      route.push({ column, height: BOX.passage, before: [route.at(-1)] });
      all.push(route.at(-1));
    }
    last.before.push(route.at(-1));
    return [...route, last];
  });
  const columns = [];
  for (const place of all) (columns[place.column] ??= []).push(place);
  const heightOf = (column) => sum(column, (place) => place.height + BOX.gapY) - BOX.gapY;
  const height = Math.max(...columns.map(heightOf));
  const pull = (place) => sum(place.before, (other) => other.y) / (place.before.length || 1);
  columns.forEach((column, index) => {
    let top = BOX.margin + (height - heightOf(column)) / 2;
    for (const place of column.sort((a, b) => pull(a) - pull(b))) {
      place.x = BOX.margin + index * (BOX.width + BOX.gapX);
      place.y = top + place.height / 2;
      top += place.height + BOX.gapY;
    }
  });
  const width = columns.length * (BOX.width + BOX.gapX) - BOX.gapX;
  return { places, routes, width: width + 2 * BOX.margin, height: height + 2 * BOX.margin };
}

function graph(dag, base) {
  const { places, routes, width, height } = layOut(dag);
  const most = Math.max(1, ...dag.edges.map((edge) => edge.bytes));
  const drawn = dag.edges.map((edge, index) => drawEdge(edge, routes[index], most, routes));
  const style = { width: "100%", maxWidth: `${width}px`, minWidth: `${width * 0.7}px` };
  return h(".graph.scroll", null, svg("svg", { viewBox: `0 0 ${width} ${height}`, style },
    drawn.map(([line]) => line), drawn.map(([, label]) => label),
    places.map((place, index) => drawVertex(dag, index, place, base))));
}

function drawEdge(edge, route, most, routes) {
  // Edges that share an end are spread along that side of the box, in the order of their far ends.
  const spread = (near, far) => {
    const siblings = routes.filter((other) => other.at(near) === route.at(near)).sort((a, b) => a.at(far).y - b.at(far).y);
    return (siblings.indexOf(route) - (siblings.length - 1) / 2) * Math.min(22, 66 / siblings.length);
  };
  const ys = route.map((place) => place.y);
  ys[0] += spread(0, 1);
  ys[ys.length - 1] += spread(-1, -2);
  let path = `M${route[0].x + BOX.width},${ys[0]}`;
  for (let i = 1; i < route.length; i++) {
    const isLast = i === route.length - 1, middle = route[i].x - BOX.gapX / 2;
    path += `C${middle},${ys[i - 1]} ${middle},${ys[i]} ${route[i].x - (isLast ? 9 : 0)},${ys[i]}`;
    if (!isLast) path += `h${BOX.width}`;
  }
  const isLong = route.length > 2;
  const x = isLong ? route[1].x + BOX.width / 2 : route[1].x - BOX.gapX / 2 - 3;
  const y = isLong ? ys[1] : (ys[0] + ys[1]) / 2;
  const kind = edge.movement.toLowerCase().replaceAll("_", "-");
  return [
    [svg("path", { class: "edge", d: path, "stroke-width": 1.5 + 3 * Math.sqrt(edge.bytes / most), "stroke-dasharray": !edge.bytes && "4 4" }),
      svg("path", { class: "arrow", d: `M${route.at(-1).x},${ys.at(-1)}l-11,-6.5v13z` })],
    svg("g", null, svg("title", null, `${count(edge.records, "record")}, ${count(edge.bytes, "byte")}`),
      svg("rect", { class: "track", x: x - 46, y: y - 17, width: 92, height: 34, rx: 8 }),
      svg("text", { class: "label", x, y: y - 2 }, size(edge.bytes)),
      svg("text", { class: "label muted", x, y: y + 11 }, kind)),
  ];
}

function drawVertex(dag, index, place, base) {
  const vertex = dag.vertices[index], inner = BOX.width - 28, hue = `var(${vertexHue(index)})`;
  const share = (tasks) => (vertex.parallelism ? tasks / vertex.parallelism : Number(vertex.state === "SUCCEEDED"));
  const bar = (part, opacity) => svg("rect", { x: 14, y: 37, height: 7, rx: 3.5, width: inner * Math.min(1, part), opacity, style: { fill: hue } });
  const isWaiting = ["NEW", "INITIALIZING", "RUNNING"].includes(vertex.state) && !vertex.running;
  const state = isWaiting ? "WAITING" : vertex.state;
  const setbacks = [vertex.failed && `${number(vertex.failed)} failed`, vertex.killed && `${number(vertex.killed)} killed`].filter(Boolean);
  const ports = [...vertex.sources.map((name) => `reads ${name}`), ...vertex.sinks.map((name) => `writes ${name}`)];
  return svg("a", { class: "vertex", href: `${base}/attempts?vertex=${index}` },
    svg("g", { transform: `translate(${place.x},${place.y - BOX.height / 2})` },
      svg("title", null, [vertex.name, ...ports].join("\n")),
      svg("rect", { class: `box ${vertex.state.toLowerCase()}`, width: BOX.width, height: BOX.height, rx: 10 }),
      svg("text", { class: "name", x: 14, y: 25 }, shorten(printable(vertex.name), 21)),
      svg("rect", { class: "track", x: 14, y: 37, height: 7, rx: 3.5, width: inner }),
      bar(share(vertex.succeeded + vertex.running), 0.35), bar(share(vertex.succeeded), 1),
      svg("text", { x: 14, y: 61 }, `${number(vertex.succeeded)} / ${vertex.parallelism == null ? "?" : number(vertex.parallelism)}`),
      svg("text", { class: tone(state), x: BOX.width - 14, y: 61, "text-anchor": "end" }, vertex.running ? `${number(vertex.running)} running` : sentence(state)),
      svg("text", { class: setbacks.length ? (vertex.failed ? "bad" : "warn") : "muted", x: 14, y: 77 }, shorten(printable((setbacks.length ? setbacks : ports).join(", ")), 28))));
}
