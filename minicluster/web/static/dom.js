// Building blocks. Text only ever enters the page as a text node, so it cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  return put(element, children);
}

function put(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false);
  element.replaceChildren(...kept.map((child) => (child instanceof Node ? child : printable(child))));
  return element;
}

/** h("a.pill.good", {href}, ...children) */
function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  return fill(element, attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const byId = (id) => document.getElementById(id);
const TONES = { SUCCEEDED: "good", FAILED: "bad", ERROR: "bad", LOST: "bad", KILLED: "warn", RUNNING: "accent", COMMITTING: "accent", TERMINATING: "warn" };
const tone = (state) => TONES[state] ?? "muted";
const pill = (state) => h(`span.pill.${tone(state)}`, null, sentence(state));
const vertexHue = (index) => `--v${index % 8}`;
const swatch = (hue) => h("span.swatch", { style: { background: `var(${hue})` } });
const vertexName = (dag, index) => [swatch(vertexHue(index)), dag.vertices[index].name];
const card = (title, ...children) => h("section.card", null, title && h("h2", null, title), children);
const empty = (...text) => h(".empty", null, text);
const block = (title, content) => h(".stack.tight", null, h("h3", null, title), content);

/** `figures` are [label, value, tone]. */
function stats(figures) {
  return h(".stats", null, figures.map(([label, value, hue]) =>
    h(".card", null, h("h3", null, label), h("b", { class: hue }, value))));
}

/** `parts` are [amount, hue]. */
function meter(parts, total, spec = ".meter") {
  return h(spec, null, parts.map(([amount, hue]) =>
    h("span", { style: { width: `${(100 * amount) / (total || 1)}%`, background: `var(${hue})` } })));
}

/** A column whose title begins with "#" holds numbers. `header` may make its own cells. */
function table(columns, rows, header = (title, attributes) => h("th", attributes, title)) {
  const align = columns.map((title) => ({ class: title.startsWith("#") && "number" }));
  return h(".scroll", null, h("table", null,
    h("thead", null, h("tr", null, columns.map((title, i) => header(title.replace(/^#/, ""), align[i], i)))),
    h("tbody", null, rows.map((cells) => h("tr", null, cells.map((cell, i) => h("td", align[i], cell)))))));
}

const searchBox = (label, oninput) => h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
const matches = (box, ...texts) => texts.join(" ").toLowerCase().includes(box.value.trim().toLowerCase());

function select(label, options, chosen, onchange) {
  return h("select", { "aria-label": label, onchange }, options.map(([value, text]) =>
    h("option", { value, selected: String(value) === String(chosen) && "" }, text)));
}

/** Redraws only for new data, so that a selection or a scroll position outlives polling. */
function whenChanged(draw) {
  let last;
  return (data) => {
    const key = JSON.stringify(data);
    if (key !== last) draw(data);
    last = key;
  };
}
