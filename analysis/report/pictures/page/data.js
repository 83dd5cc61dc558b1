// What ranktape put into the page, with the lanes' rows of numbers turned into events.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const TICKS = DATA.timeline.ticksPerCall;

// An event's place on each axis is [start, end]: in calls, and in nanoseconds or null.
function spansOf([tick, ticks, time, duration]) {
  return {
    calls: [tick / TICKS, (tick + ticks) / TICKS],
    time: time === undefined ? null : [time, time + duration],
  };
}

const LANES = DATA.timeline.lanes
  .map((lane) => ({
    ...lane,
    events: lane.events.map(([caption, kind, marks, ...spans]) => ({
      caption,
      kind: DATA.timeline.kinds[kind],
      open: (marks & 1) !== 0,
      unfinished: (marks & 2) !== 0,
      mispaired: (marks & 4) !== 0,
      focus: (marks & 8) !== 0,
      ...spansOf(spans),
    })),
    holes: lane.holes.map(([count, ...spans]) => ({ count, ...spansOf(spans) })),
  }))
  .sort((a, b) => a.program - b.program);

const CHARTS = DATA.memory.charts.map((chart) => ({
  ...chart,
  points: chart.points.map(([live, reserved, refused, tick, time]) => ({
    live,
    reserved,
    refused,
    calls: [tick / TICKS, tick / TICKS],
    time: time === null ? null : [time, time],
  })),
}));

// The first divergence, as a lane and its event, or undefined.
const FOCUS = LANES.map((lane) => ({ lane, event: lane.events.find((event) => event.focus) })).find(
  (place) => place.event,
);

function titleOf(event) {
  const { captions, texts } = DATA.timeline;
  return event.caption < 0
    ? `${event.kind} (details left out)`
    : texts[captions[event.caption][0][0]];
}

function captionOf(event) {
  const { captions, texts } = DATA.timeline;
  const [, words, frames] = captions[event.caption] ?? [[], [], []];
  const facts = [];
  for (let i = 0; i < words.length; i += 2) facts.push([texts[words[i]], texts[words[i + 1]]]);
  return { title: titleOf(event), facts, frames: frames.map((frame) => texts[frame]) };
}
