// Elements and wording. A text only ever becomes a text node, never markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Each fact is a name, and a line or a list of them.
function definitions(facts) {
  return facts.flatMap(([name, lines]) => [
    element("dt", {}, name),
    ...[lines].flat().map((line) => element("dd", {}, line)),
  ]);
}

// Those that are not texts are skipped.
function showNotes(id, notes) {
  byId(id).replaceChildren(...notes.filter(Boolean).map((note) => element("li", {}, note)));
}

const sum = (list, count) => list.reduce((total, item) => total + count(item), 0);

function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let power = 0;
  for (; bytes >= 1024 && power + 1 < units.length; ++power) bytes /= 1024;
  return `${Number(bytes.toPrecision(bytes < 1000 ? 3 : 4))} ${units[power]}`;
}

// With enough digits to tell apart times that are `step` apart.
function formatTime(nanoseconds, step = nanoseconds / 100) {
  const units = [
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
  ];
  const [size, unit] = units.find(([least]) => Math.abs(nanoseconds) >= least) ?? [1, "ns"];
  const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1))));
  return `${(nanoseconds / size).toFixed(digits)} ${unit}`;
}
