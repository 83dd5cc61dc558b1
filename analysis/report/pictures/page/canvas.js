// Drawing on a canvas whose width is the part of the axis that is in view.

class Pen {
  // Clears the canvas.
  constructor(canvas) {
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
    this.style = getComputedStyle(canvas);
    this.colors = {};
  }

  color(name) {
    return (this.colors[name] ??= this.style.getPropertyValue(`--${name}`));
  }

  // What lies far outside ends up just outside, where a canvas is still exact.
  x(position) {
    return Math.max(-20, Math.min(view.partOf(position) * this.width, this.width + 20));
  }

  box(color, x, y, width, height) {
    this.context.fillStyle = this.color(color);
    this.context.fillRect(x, y, width, height);
  }

  frame(color, x, y, width, height) {
    this.context.strokeStyle = this.color(color);
    this.context.lineWidth = 2;
    this.context.strokeRect(x + 1, y + 1, width - 2, height - 2);
  }

  hatch(color, x, y, width, height) {
    const context = this.context;
    context.save();
    context.beginPath();
    context.rect(x, y, width, height);
    context.clip();
    context.beginPath();
    for (let at = x - height; at < x + width; at += 7) {
      context.moveTo(at, y + height);
      context.lineTo(at + height, y);
    }
    context.strokeStyle = this.color(color);
    context.lineWidth = 1.5;
    context.stroke();
    context.restore();
  }

  diamond(color, x, y, radius) {
    const context = this.context;
    context.beginPath();
    for (const [dx, dy] of [
      [-1, 0],
      [0, -1],
      [1, 0],
      [0, 1],
    ])
      context.lineTo(x + dx * radius, y + dy * radius);
    context.fillStyle = this.color(color);
    context.fill();
  }

  // As much of the text as fits the room, on a backdrop if one is named.
  text(color, text, x, y, room = this.width - x, backdrop = null) {
    const LEAST_LETTERS = 4;
    if (room < 24) return;
    const widthOf = (shown) => this.context.measureText(shown).width;
    let shown = text;
    let letters = Math.min(text.length - 1, Math.ceil((text.length * room) / widthOf(text)) + 2);
    for (; widthOf(shown) > room; --letters) {
      if (letters < LEAST_LETTERS) return;
      // A whole word needs no ellipsis, and so fits sooner.
      shown = text.slice(0, letters) + (text[letters] === " " ? "" : "…");
    }
    if (backdrop) this.box(backdrop, x - 2, y - 6, widthOf(shown) + 4, 12);
    this.context.fillStyle = this.color(color);
    this.context.fillText(shown, x, y);
  }

  // The line that marks the first divergence. Returns its x, if it is in view.
  focusLine(top = 0) {
    const span = FOCUS?.event[view.axis];
    if (!span || span[0] < view.from || span[0] > view.to) return null;
    const x = Math.round(this.x(span[0]));
    for (let y = top; y < this.height; y += 6) this.box("error", x - 1, y, 1, 4);
    return x;
  }
}

function drawRuler() {
  const pen = new Pen(byId("ruler"));
  const least = Math.max(((view.to - view.from) * 110) / Math.max(pen.width, 1), 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const isCalls = view.axis === "calls";
  const step =
    isCalls && least < 2 ? 1 : [1, 2, 5, 10].find((times) => times * power >= least) * power;
  for (let at = Math.max(0, Math.floor(view.from / step)) * step; at < view.to; at += step) {
    const x = Math.round(pen.x(at));
    if (x < 0 && !(isCalls && step === 1 && pen.x(at + 1) > 90)) continue;
    pen.box("line", x, 18, 1, 16);
    pen.text("quiet", isCalls ? `call ${at}` : formatTime(at, step), Math.max(x, 0) + 4, 26);
  }
  const x = pen.focusLine(2);
  if (x !== null)
    pen.text("error", "first divergence", x > pen.width - 110 ? x - 100 : x + 4, 8, 110);
}
