// Numbers and names as people read them.

/** With control characters spelt out, except newline and TAB. */
function printable(value) {
  return String(value).replaceAll("\r\n", "\n").replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f]/g,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

const GROUPED = new Intl.NumberFormat("en-US");
const number = (n) => GROUPED.format(BigInt(n));
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;
const sentence = (name) => name[0].toUpperCase() + name.slice(1).toLowerCase().replaceAll("_", " ");
const clock = (seconds) => new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
const inOrder = (a, b) => a.localeCompare(b, "en", { numeric: true });

function duration(seconds) {
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds > 0 && seconds < 0.001 ? 2 : 0)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** "container_1700000000000_0001_02_000007" is "#7", and under a second master "#2.7". */
function shortContainer(id) {
  const [, epoch, serial] = id.match(/(?:_(\d\d))?_0*(\d+)$/) ?? [];
  return serial ? `#${epoch > 1 ? `${Number(epoch)}.` : ""}${serial}` : id;
}

/** Names are users' own, and may be "constructor". */
function counter(owner, group, name) {
  const values = Object.hasOwn(owner.counters, group) ? owner.counters[group] : {};
  return Object.hasOwn(values, name) ? values[name] : 0;
}

const taskCounter = (owner, name) => Number(counter(owner, "TaskCounter", name));
