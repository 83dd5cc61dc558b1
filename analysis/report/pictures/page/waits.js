// Who waits for whom: a box for each set of ranks, and an arrow to each that it waits for.

// As .node in style.css, with its margin.
const NODE_PITCH = 50;

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// It leaves a box below its middle, and enters one above. Longer arrows swing wider.
function arrow(from, to, kind, right) {
  const [start, end] = [from * NODE_PITCH + 32, to * NODE_PITCH + 12];
  const x = right - Math.min(26 + 22 * Math.abs(from - to) + (from < to ? 0 : 20), right + 30);
  return svgElement(
    "g",
    { class: kind },
    svgElement("path", {
      class: "arrow",
      d: `M${right} ${start}C${x} ${start} ${x} ${end} ${right - 8} ${end}`,
    }),
    svgElement("path", { class: "head", d: `M${right} ${end}l-9 -4.5v9z` }),
  );
}

function waitOf(node) {
  if (!node.call) return `: ${node.state}`;
  const reasons = [
    node.missing && `waiting for ${node.missing}`,
    node.clashing && `paired with another call on ${node.clashing}`,
  ].filter(Boolean);
  return `: ${reasons.join(", and ") || "every member has arrived"}`;
}

function goToWait(program) {
  const lane = LANES.find((one) => one.program === program);
  if (!lane) return;
  goTo({ lane, event: lane.events.find((event) => event.unfinished) ?? lane.events.at(-1) });
  byId("scroller").focus();
}

function showWaits() {
  const { nodes, leftOut, unknown } = DATA.waits;
  showNotes("waits-notes", [leftOut && `Left out: ${counted(leftOut, "more rank")}.`]);
  if (nodes.length === 0) {
    const why = unknown
      ? "Records are missing, so calls cannot be paired."
      : "No rank waits in a call where the tape ends.";
    return byId("waits").append(element("p", { className: "quiet" }, why));
  }
  const width = Math.min(40 + 16 * nodes.length, 170);
  const arrows = nodes.flatMap((node, from) => [
    ...node.missingNodes.map((to) => arrow(from, to, "missing", width)),
    ...node.clashingNodes.map((to) => arrow(from, to, "clash", width)),
  ]);
  const boxes = nodes.map((node) => {
    const call = node.call ? `in ${node.call}` : "has no unfinished call";
    const box = element(
      "button",
      {
        className: node.culprit ? "node culprit" : "node",
        title: `${node.name}${waitOf(node)}, ${call}`,
      },
      element("span", {}, element("b", {}, node.name), waitOf(node)),
      element("span", { className: "quiet" }, call),
    );
    box.addEventListener(
      "click",
      thenDraw(() => goToWait(node.program)),
    );
    return box;
  });
  const picture = svgElement(
    "svg",
    { width, height: nodes.length * NODE_PITCH, "aria-hidden": true },
    ...arrows,
  );
  byId("waits").append(picture, element("div", {}, ...boxes));
}
