// The panel that says what the selected thing is: its shape, its site and its stack.

function showDetails({ title, facts, frames }) {
  const stack = element(
    "ol",
    { className: "frames" },
    ...frames.map((frame) => element("li", {}, frame)),
  );
  byId("details").replaceChildren(
    element("h3", {}, title),
    element("dl", {}, ...definitions(facts)),
    ...(frames.length > 0 ? [element("h4", {}, "Stack, innermost first"), stack] : []),
  );
}

function showEvent(lane, event, isFolded) {
  const caption = captionOf(event);
  const facts = [["on", isFolded && lane.fold ? `${lane.name}, for ${lane.fold}` : lane.name]];
  const states = [
    event.focus && "the first divergence",
    event.open && "the host did not come back",
    event.unfinished && "not known to have finished",
    event.mispaired && "paired with a call that differs",
  ].filter(Boolean);
  if (states.length > 0) facts.push(["state", states]);
  const cell = Math.floor(event.calls[0]);
  const isCounted = event.kind === "call" && event.calls[1] === cell + 1;
  facts.push(isCounted ? ["call", String(cell)] : ["after", counted(cell, "call")]);
  if (event.time) {
    const [start, end] = event.time;
    facts.push(["time", formatTime(start, 1e3)]);
    if (end > start)
      facts.push(["took", (event.open ? "at least " : "") + formatTime(end - start)]);
  }
  showDetails({ ...caption, facts: [...facts, ...caption.facts] });
}
