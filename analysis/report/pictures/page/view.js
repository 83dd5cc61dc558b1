// Which part of which axis is in view, and what is selected.

// So many calls are in view around an event.
const CALLS_BEFORE = 3;
const CALLS_IN_VIEW = 8;
// In calls, and in nanoseconds.
const NARROWEST = { calls: 100 / TICKS, time: 100 };

function extentOf(axis, items) {
  let [first, last] = [Infinity, -Infinity];
  for (const { [axis]: span } of items) {
    if (span) [first, last] = [Math.min(first, span[0]), Math.max(last, span[1])];
  }
  return first <= last ? [first, last] : [0, 0];
}

// The margin on the right has room for the words about how a lane ended.
function padded(axis, [first, last]) {
  const width = Math.max(last - first, NARROWEST[axis]);
  return [first - width * 0.02, first + width * 1.12];
}

const EVERYTHING = [
  ...LANES.flatMap((lane) => [...lane.events, ...lane.holes]),
  ...CHARTS.flatMap((chart) => chart.points),
];
const EXTENT = { calls: extentOf("calls", EVERYTHING), time: extentOf("time", EVERYTHING) };
const WHOLE = { calls: padded("calls", EXTENT.calls), time: padded("time", EXTENT.time) };

const view = {
  axis: "calls",
  from: 0,
  to: 1,
  folded: true,
  lanes: [],
  selected: null, // A lane and its event.

  show(from, to) {
    const [first, last] = WHOLE[this.axis];
    const width = Math.min(Math.max(to - from, NARROWEST[this.axis]), last - first);
    this.from = Math.max(first, Math.min((from + to - width) / 2, last - width));
    this.to = this.from + width;
  },

  showWhole() {
    this.show(...WHOLE[this.axis]);
  },

  showAround({ lane, event }) {
    const first = event.calls[0] - CALLS_BEFORE;
    if (this.axis === "calls") return this.show(first, first + CALLS_IN_VIEW);
    // Only starts count, or one long wait would dwarf all that led to it.
    const near = lane.events
      .filter((other) => other.time && (other === event || other.kind !== "end"))
      .filter((other) => other.calls[0] >= first && other.calls[0] <= first + CALLS_IN_VIEW)
      .map((other) => ({ time: [other.time[0], other.time[0]] }));
    if (near.length < 2) return this.showWhole();
    this.show(...padded("time", extentOf("time", near)));
  },

  // The point at `part` of the width stays where it is.
  zoom(factor, part) {
    const width = this.to - this.from;
    const wanted = Math.max(width * factor, NARROWEST[this.axis]);
    const from = this.from + (width - wanted) * part;
    this.show(from, from + wanted);
  },

  pan(part) {
    const shift = (this.to - this.from) * part;
    this.show(this.from + shift, this.to + shift);
  },

  // Of the width.
  partOf(position) {
    return (position - this.from) / (this.to - this.from);
  },

  // On the axis of calls, a wait that never ended reaches to the edge.
  spanOf(item) {
    const isEndless = item.open && this.axis === "calls";
    return isEndless ? [item.calls[0], WHOLE.calls[1]] : item[this.axis];
  },
};
