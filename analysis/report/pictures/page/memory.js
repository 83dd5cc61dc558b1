// Memory against capacity, under the lanes and on their axis.

const CAPACITY = DATA.memory.capacity;

function makeCharts() {
  for (const chart of CHARTS) {
    const share = CAPACITY > 0 ? ` of ${formatBytes(CAPACITY)}` : "";
    const lines = [`peak ${formatBytes(chart.peak)}${share}`, chart.about].filter(Boolean);
    const title = [`Memory of ${chart.name}`, ...lines].join(", ");
    const name = element("b", {}, `memory, ${chart.name}`);
    const label = element(
      "div",
      { className: "name", title },
      name,
      ...lines.map((line) => element("span", {}, line)),
    );
    chart.canvas = element("canvas", { role: "img", ariaLabel: title });
    chart.most = Math.max(
      chart.peak,
      ...chart.points.map((point) => point.live + point.refused),
      1,
    );
    byId("memory").append(element("div", { className: "strip" }, label, chart.canvas));
  }
}

function drawChart(chart) {
  // Against a capacity that is so many times larger, nothing of the curve would be left to see.
  const MOST_SLACK = 8;
  const pen = new Pen(chart.canvas);
  const hasCapacity = CAPACITY > 0 && CAPACITY <= chart.most * MOST_SLACK;
  const top = hasCapacity ? Math.max(CAPACITY, Math.min(chart.most, CAPACITY * 1.5)) : chart.most;
  const floor = pen.height - 1;
  const heightOf = (bytes) => Math.min(bytes / top, 1) * (floor - 15);
  const points = chart.points.filter((point) => point[view.axis]);
  const xs = points.map((point) => Math.round(pen.x(point[view.axis][0])));
  for (const [level, color] of [
    ["reserved", "cached"],
    ["live", "live"],
  ]) {
    points.forEach((point, i) => {
      const height = heightOf(point[level]);
      pen.box(color, xs[i], floor - height, Math.max((xs[i + 1] ?? pen.width) - xs[i], 1), height);
    });
  }
  pen.box("line", 0, floor, pen.width, 1);
  const line = Math.round(floor - heightOf(hasCapacity ? CAPACITY : top));
  pen.box(hasCapacity ? "error" : "line", 0, line, pen.width, 1);
  const capacity = CAPACITY > 0 ? `capacity ${formatBytes(CAPACITY)}` : "capacity unknown";
  const scale = hasCapacity
    ? capacity
    : `${formatBytes(top)}; ${capacity}${CAPACITY > 0 ? " is off the scale" : ""}`;
  pen.text("quiet", scale, 4, line - 6);
  pen.focusLine();
  let labelled = -Infinity;
  points.forEach((point, i) => {
    if (point.refused === 0 || xs[i] < 0 || xs[i] > pen.width) return;
    const height = heightOf(point.live + point.refused);
    pen.box("error", xs[i] - 2, floor - height, 4, Math.max(height - heightOf(point.live), 3));
    if (xs[i] - labelled < 130) return;
    labelled = xs[i];
    const x = xs[i] > pen.width - 120 ? xs[i] - 110 : xs[i] + 7;
    pen.text("error", `${formatBytes(point.refused)} refused`, x, 25, 120, "card");
  });
}
