// Paint the timeline's model on its canvas.

function paintTimeline(pen, model, scale, showsPath, drag) {
  const style = getComputedStyle(document.body), colours = new Map();
  const colour = (hue) => colours.get(hue) ?? colours.set(hue, style.getPropertyValue(hue)).get(hue);
  const brush = {
    pen, model, scale, colour,
    box(hue, x, y, width, height, alpha = 1) {
      [pen.fillStyle, pen.globalAlpha] = [colour(hue), alpha];
      pen.fillRect(x, y, width, height);
      pen.globalAlpha = 1;
    },
    text(hue, text, x, y, align = "left", weight = 400) {
      [pen.fillStyle, pen.textAlign, pen.font] = [colour(hue), align, `${weight} 11px ${style.fontFamily}`];
      pen.fillText(printable(text), x, y);
    },
    stroke(hue, width, dashes, trace) {
      [pen.strokeStyle, pen.lineWidth] = [colour(hue), width];
      pen.setLineDash(dashes);
      pen.beginPath();
      trace();
      pen.stroke();
    },
    clipped(x, y, width, height, paint) {
      pen.save();
      pen.beginPath();
      pen.rect(x, y, width, height);
      pen.clip();
      paint();
      pen.restore();
    },
  };
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  const nodes = model.nodes.filter((node) => node.bottom > scale.scroll + LANES_TOP && node.top < scale.scroll + scale.height);
  const isInView = (lane) => lane.y + LANES.height > scale.scroll + LANES_TOP && lane.y < scale.scroll + scale.height;
  const scrolled = (left, paint) => brush.clipped(left, LANES_TOP, scale.width, scale.height, () => {
    pen.translate(0, -scale.scroll);
    paint();
  });
  paintAxis(brush);
  paintQueue(brush);
  scrolled(0, () => nodes.forEach((node) => paintNodeLabels(brush, node, node.lanes.filter(isInView))));
  scrolled(LANES.left - 1, () => {
    for (const node of nodes) {
      paintOutages(brush, node);
      node.lanes.filter(isInView).forEach((lane) => paintLane(brush, lane));
    }
    paintRetries(brush);
    if (showsPath) paintPath(brush);
  });
  paintEvents(brush);
  if (drag) brush.box("--accent", Math.min(...drag), LANES.axis, Math.abs(drag[1] - drag[0]), scale.height, 0.15);
}

function paintAxis({ scale, box, text }) {
  const rough = scale.perPixel * 90, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const [unit, name] = scale.to < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  const digits = Math.max(0, -Math.floor(Math.log10(step / unit) + 1e-9));
  for (let time = Math.ceil(scale.from / step) * step; time <= scale.to; time += step) {
    const x = Math.round(scale.x(time));
    box("--line", x, LANES.axis - 4, 1, scale.height, 0.6);
    text("--muted", `${(time / unit).toFixed(digits)} ${name}`, x, 8, x > scale.width - 30 ? "right" : "center");
  }
}

function paintQueue({ model, scale, box, text }) {
  const waiting = Array.from({ length: Math.max(0, scale.width - LANES.left - LANES.right) }, (_, x) => queuedAt(model, scale.time(LANES.left + x)));
  const most = Math.max(0, ...waiting), floor = LANES.axis + LANES.chart;
  waiting.forEach((tasks, x) => {
    const height = tasks && Math.max(1, ((LANES.chart - 6) * tasks) / most);
    box("--idle", LANES.left + x, floor - height, 1, height, 0.45);
  });
  box("--line", 0, floor, scale.width, 1);
  text("--text", "Tasks waiting", 0, floor - 28, "left", 600);
  text("--muted", `peak ${number(most)}`, 0, floor - 13);
  text("--text", "Events", 0, floor + LANES.flags / 2 + 1, "left", 600);
}

function paintNodeLabels({ scale, box, text }, node, lanes) {
  box("--line", 0, node.top, scale.width, 1);
  const y = Math.min(Math.max(node.top, scale.scroll + LANES_TOP), node.bottom - 44) + 16;
  text("--text", shorten(node.id, 11), 0, y, "left", 650);
  text("--muted", shorten(node.rack ?? "", 11), 0, y + 15);
  for (const lane of lanes) {
    text("--muted", lane.is_master ? "master" : shorten(shortContainer(lane.id), 8), LANES.left - 10, lane.y + LANES.height / 2, "right");
  }
}

function paintOutages({ model, scale, box, text }, node) {
  const own = model.events.filter((event) => event.nodes.includes(node.id));
  for (const lost of own.filter((event) => event.kind === "lost")) {
    const back = own.find((event) => event.kind === "joined" && event.at >= lost.at);
    const left = Math.max(LANES.left, scale.x(lost.at)), width = scale.x(back?.at ?? model.end) - left;
    if (width > 0) box("--bad", left, node.top + 1, width, node.bottom - node.top - 1, 0.08);
    if (width > 70) text("--bad", "node lost", left + width / 2, (node.top + node.bottom) / 2, "center");
  }
}

function barOf({ model: { columns, lanes }, scale }, i) {
  const x = scale.x(columns.began[i]), width = scale.x(columns.ended[i]) - x;
  return [x, lanes[columns.container[i]].y + 3, width > 4 ? width - 1 : Math.max(1, width), LANES.height - 6];
}

function paintLane(brush, lane) {
  const { model: { columns, outcomes }, scale, box } = brush;
  const left = scale.x(lane.began), thickness = lane.is_master ? 4 : LANES.height - 6;
  box("--idle", left, lane.y + (LANES.height - thickness) / 2, scale.x(lane.ended) - left, thickness, lane.is_master ? 0.5 : 0.16);
  const unusual = [];
  let painted = -Infinity;
  for (const i of lane.attempts) {
    if (columns.ended[i] < scale.from || columns.began[i] > scale.to) continue;
    const outcome = outcomes[columns.outcome[i]], pixel = Math.floor(scale.x(columns.ended[i]));
    if (outcome.cause || outcome.speculative) unusual.push(i);
    else if (pixel !== painted) paintAttempt(brush, i, painted === pixel - 1);
    if (!outcome.cause) painted = pixel;
  }
  for (const i of unusual) paintAttempt(brush, i, false);
}

function paintAttempt(brush, i, isCrowded) {
  const { pen, model: { columns, outcomes, dag }, scale, box, stroke, clipped } = brush;
  const outcome = outcomes[columns.outcome[i]];
  let [x, y, width, height] = barOf(brush, i);
  if (isCrowded) [x, width] = [Math.floor(x), Math.floor(x + width) - Math.floor(x)];
  if (outcome.cause) width = Math.max(3, width);
  const hue = outcome.output_lost || !outcome.cause ? vertexHue(columns.vertex[i]) : outcome.state === "FAILED" ? "--bad" : "--idle";
  const waited = Math.min(width - 1, scale.x(columns.began[i] + columns.input_wait[i]) - x), idle = waited > 1 ? waited : 0;
  if (idle) box(hue, x, y, idle, height, 0.3);
  box(hue, x + idle, y, width - idle, height, outcome.state === "UNKNOWN" ? 0.5 : 1);
  if (outcome.output_lost) {
    clipped(x, y, width, height, () => stroke("--bad", 1.5, [], () => {
      for (let at = Math.max(x, 0) - height; at < Math.min(x + width, scale.width); at += 7) {
        pen.moveTo(at, y + height);
        pen.lineTo(at + height, y);
      }
    }));
  }
  if (outcome.speculative) stroke("--text", 1.5, [3, 2], () => pen.rect(x, y, width, height));
  const start = Math.max(x, LANES.left), room = x + width - start;
  if (room > 18 && !outcome.output_lost) {
    const name = `${dag.vertices[columns.vertex[i]].name} ${columns.task[i]}`;
    const label = [name, String(columns.task[i])].find((text) => text.length * 6.5 + 8 < room);
    if (label) clipped(x, y, width, height, () => brush.text(idle > 12 ? "--text" : "--on-bar", label, start + 5, y + height / 2 + 0.5, "left", 500));
  }
}

function paintLinks(brush, pairs, hue, width) {
  brush.stroke(hue, width, [], () => {
    for (const [from, to] of pairs) {
      const [x, y, length, height] = barOf(brush, from), [toX, toY, toLength] = barOf(brush, to);
      if (x + length > toX) {
        // They overlap: a consumer that started early, or a speculative attempt.
        const at = x + length > toX + toLength ? toX : x + length;
        brush.pen.moveTo(at, y + (y < toY ? height : 0));
        brush.pen.lineTo(at, toY + (y < toY ? 0 : height));
        continue;
      }
      const bend = Math.min(40, (toX - x - length) / 2), middle = height / 2;
      brush.pen.moveTo(x + length, y + middle);
      brush.pen.bezierCurveTo(x + length + bend, y + middle, toX - bend, toY + middle, toX, toY + middle);
    }
  });
}

/** A lost node sets off many reruns at once, so those of failures stand out from them. */
function paintRetries(brush) {
  const { retries, outcomes, columns } = brush.model;
  const hasFailed = ([from]) => outcomes[columns.outcome[from]].state === "FAILED";
  brush.pen.globalAlpha = 0.4;
  paintLinks(brush, retries.filter((pair) => !hasFailed(pair)).slice(0, 200), "--idle", 1.25);
  brush.pen.globalAlpha = 1;
  paintLinks(brush, retries.filter(hasFailed).slice(0, 200), "--bad", 1.25);
}

function paintPath(brush) {
  const { path } = brush.model;
  paintLinks(brush, path.slice(1).map((to, index) => [path[index], to]), "--text", 1.5);
  brush.stroke("--text", 2, [], () => path.forEach((i) => brush.pen.rect(...barOf(brush, i))));
}

function paintEvents({ pen, model, scale, colour, text, stroke }) {
  const y = LANES_TOP - LANES.flags / 2 + 1, groups = [];
  for (const event of model.events.filter(({ at }) => at >= scale.from && at <= scale.to)) {
    const x = scale.x(event.at);
    if (x - groups.at(-1)?.x < 24) groups.at(-1).events.push(event);
    else groups.push({ x, events: [event] });
  }
  groups.forEach(({ x, events }, index) => {
    const hue = `--${EVENTS[events[0].kind][1]}`;
    stroke(hue, 1.25, [4, 3], () => [pen.moveTo(x, y), pen.lineTo(x, scale.height)]);
    pen.fillStyle = colour(hue);
    pen.fill(new Path2D(`M${x},${y - 6}l6,6l-6,6l-6,-6z`));
    const right = (groups[index + 1]?.x ?? scale.width) - x, left = index ? 0 : x - LANES.left;
    const label = events.map((event) => event.text).join(" · "), goesLeft = right < label.length * 6 + 22 && left > right;
    const room = Math.floor(((goesLeft ? left : right) - 22) / 6);
    if (room > 3) text(hue, shorten(label, room), x + (goesLeft ? -11 : 11), y, goesLeft ? "right" : "left", 500);
  });
}
